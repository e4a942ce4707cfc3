# frozen_string_literal: true

require "pgwake"
require "rails/generators"
require "rails/generators/active_record"

module Pgwake
  module Generators
    class InstallGenerator < Rails::Generators::Base
      include ActiveRecord::Generators::Migration

      desc "Writes the migration that installs pgwake's schema and the queue \"turbo\". " \
           "Run it again after updating the gem: it writes another if the schema has changed."
      source_root File.expand_path("templates", __dir__)
      class_option :database, type: :string, aliases: "--db", desc: "The database that gets the schema, if there are several"

      def check_database
        name = options[:database]
        return if name.nil? || ActiveRecord::Base.configurations.configs_for(env_name: Rails.env, name: name)

        raise Thor::Error, "There is no database #{name.inspect} in #{Rails.env}. Pass a name from config/database.yml."
      end

      def write_migration
        migration_template "migration.rb.tt", File.join(db_migrate_path, "install_pgwake_v#{version}.rb"), skip: true
      end

      private

      def version = Schema.versions.last
    end
  end
end
