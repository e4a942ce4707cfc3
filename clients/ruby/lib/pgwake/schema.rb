# frozen_string_literal: true

module Pgwake
  # Installs the SQL files of "pgwake migrate", and keeps its version table as it does, so that either
  # can go on from the other. A version is a folder, such as sql/0001_initial.
  module Schema
    ROOT = File.expand_path("../../sql", __dir__)
    LOCK = "DO $$ BEGIN PERFORM pg_advisory_xact_lock(#{'pgwake'.unpack1('H*').hex}); END $$;".freeze
    # CREATE SCHEMA IF NOT EXISTS would need the CREATE privilege even when the schema exists.
    BEGINNING = <<~SQL
      DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'pgwake') THEN CREATE SCHEMA pgwake; END IF; END $$;
      CREATE TABLE IF NOT EXISTS pgwake.schema_version (
          version_num varchar(32) NOT NULL,
          CONSTRAINT schema_version_pkc PRIMARY KEY (version_num)
      );
    SQL

    class << self
      # Oldest first.
      def versions = files.keys

      def installed_version(connection)
        # Asks the catalog, which needs no privilege.
        found = "SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'pgwake' AND tablename = 'schema_version'"
        return unless Database.rows(connection, "SELECT EXISTS (#{found})").dig(0, 0)

        Database.rows(connection, "SELECT version_num FROM pgwake.schema_version").dig(0, 0)
      end

      # Does nothing to a database that has this version or a later one.
      def install(connection, version)
        unless versions.include?(version)
          raise Error, "this gem knows the schema's versions #{versions.inspect}, not #{version.inspect}. Update the gem."
        end

        connection.transaction(requires_new: true) do
          Database.rows(connection, LOCK)
          installed = installed_version(connection)
          run(connection, script(version, from: installed)) if installed.nil? || installed < version
          check_search_path(connection)
        end
      end

      def script(version, from: nil)
        steps = files.select { |each, _| each <= version && (from.nil? || each > from) }.values.flatten
        [
          *(BEGINNING unless from),
          *steps.map { |path| File.read(path, encoding: "UTF-8").rstrip.delete_suffix(";") + "\n;" },
          "DELETE FROM pgwake.schema_version;\nINSERT INTO pgwake.schema_version VALUES ('#{version}');\n"
        ].join("\n")
      end

      private

      def files
        Dir.glob("*/*.sql", base: ROOT).sort.group_by { |path| path[/\A\d+/] }
           .transform_values { |paths| paths.map { |path| File.join(ROOT, path) } }
      end

      def run(connection, sql)
        connection.execute(sql, "pgwake")
      rescue ActiveRecord::StatementInvalid => e
        raise e.cause.is_a?(PG::InsufficientPrivilege) ? e : Database.refusal(e.cause, connection) || e
      end

      def check_search_path(connection)
        return unless Database.rows(connection, "SELECT 'pgwake' = ANY (current_schemas(false))").dig(0, 0)

        raise Error, "the schema pgwake is on the search path, as it is for a user of that name, so Rails would take " \
                     'its tables for the app\'s. Set "schema_search_path: public" in config/database.yml.'
      end
    end
  end
end
