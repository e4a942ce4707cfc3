# frozen_string_literal: true

module Pgwake
  # Reads a stream's events from the tables, for tests. So it sees those of the test's own open
  # transaction, those that SQL published, and none that were rolled back.
  class Published
    Event = Struct.new(:data, :event, :tags, :visible_to, :exclude, :info, :idempotency_key, :transient, :final)
    Row = Struct.new(:id, :waiting, :time, :data, :headers)
    DEFAULT_TTL = 300

    def initialize(database, stream)
      @database = database
      @stream = Text.storable("stream name", stream)
      raise Error, "#{@stream.inspect} is a pattern, and assertions take one stream. Name it whole." if @stream.include?("*")

      database.cursor([@stream]) # Refuses a bad name, a missing queue and a missing schema.
      @queue = @stream[/\A([^:]*):/, 1] || "default"
    end

    # The events that the block adds, and that a subscriber would be sent.
    def during
      before = rows.to_h { |row| [row.id, true] }
      yield
      without_repeats(rows).reject { |row| before[row.id] }.map do |row|
        headers = { "transient" => false, "final" => false, **row.headers }
        Event.new(row.data, *headers.values_at(*Event.members.drop(1).map(&:to_s)))
      end
    end

    private

    # One statement has one snapshot, so a row that a server is moving is seen exactly once.
    def rows
      @database.read(<<~SQL, @stream).map { |(row)| Row.new(*JSON.parse(row, max_nesting: false)) }
        SELECT jsonb_build_array(msg_id, position IS NULL, extract(epoch FROM enqueued_at), message, coalesce(headers, '{}'))::text
        FROM (
            SELECT position, msg_id, enqueued_at, stream, message, headers FROM pgwake.a_#{@queue}
            UNION ALL
            SELECT NULL, msg_id, enqueued_at, stream, message, headers FROM pgwake.q_#{@queue}
        ) AS events WHERE stream = $1 ORDER BY position, msg_id
      SQL
    end

    # A repeated key is dropped only when it is sequenced, which in a test may be never.
    def without_repeats(rows)
      held_until = {}
      rows.select do |row|
        key = row.headers["idempotency_key"] or next true
        next false if row.waiting && held_until.fetch(key, 0) > row.time

        held_until[key] = row.time + seconds(row.headers["idempotency_ttl"] || DEFAULT_TTL)
      end
    end

    def seconds(ttl)
      ttl.is_a?(String) ? @database.read("SELECT extract(epoch FROM $1::interval)", ttl).dig(0, 0).to_f : ttl
    end
  end

  private_constant :Published
end
