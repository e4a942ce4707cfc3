# frozen_string_literal: true

module Pgwake
  # What migrations and schema.rb can call.
  module MigrationMethods
    # Brings the schema up to +version+. A rollback leaves it, since other programs may be using it.
    def install_pgwake(version:)
      reversible do |direction|
        direction.up { say_with_time("install_pgwake(#{version})") { Schema.install(connection, version) } }
        direction.down { say "The schema pgwake stays. To remove it and every event: DROP SCHEMA pgwake CASCADE" }
      end
    end

    # Leaves a queue that exists as it is. A rollback drops the queue, with its events.
    def create_pgwake_queue(name, retention: 24.hours)
      name = Text.storable("queue name", name)
      interval = retention.is_a?(String) ? retention : format("%.6f seconds", Text.seconds("retention", retention))
      reversible do |direction|
        direction.up { Database.rows(connection, "SELECT pgwake.create_queue($1, $2::interval)", name, interval) }
        direction.down { Database.rows(connection, "SELECT pgwake.drop_queue($1)", name) }
      end
    end
  end
end
