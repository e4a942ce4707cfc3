# frozen_string_literal: true

module Pgwake
  # Calls the schema's publishing functions, which check names and limits. Nothing here commits.
  module Publishing
    NO_DATA = Object.new.freeze
    TYPES = {
      event: "text", tags: "jsonb", idempotency_key: "text", idempotency_ttl: "interval", visible_to: "text[]",
      exclude: "text", info: "jsonb", transient: "boolean", final: "boolean"
    }.freeze

    class << self
      def json(database, stream, data, options)
        if data.equal?(NO_DATA)
          raise Error, 'publish got no data. Put braces around a Hash: Pgwake.publish("orders:1", { id: 1 }).'
        end

        call(database, "publish", stream, Text.json("data", data), "jsonb", options).first
      end

      def text(database, stream, text, options)
        call(database, "publish_text", stream, Text.storable("text", text), "text", options).first
      end

      def batch(database, stream, list, options)
        texts = listed("the batch", list, "[{ id: 1 }, { id: 2 }]").map { |data| Text.json("data", data) }
        call(database, "publish_batch", stream, Text.array(texts), "jsonb[]", options)
      end

      private

      def call(database, function, stream, data, type, options)
        if (unknown = options.keys - TYPES.keys).any?
          raise Error, "publishing has no option #{unknown.first.inspect}. It takes #{TYPES.keys.join(', ')} and via."
        end

        given = options.compact
        named = given.keys.each_with_index.map { |name, index| ", #{name} => $#{index + 3}::#{TYPES[name]}" }
        database.write(
          "SELECT pgwake.#{function}($1::text, $2::#{type}#{named.join})",
          Text.storable("stream name", stream), data, *given.map { |name, value| argument(name, value) }
        ).map { |(id)| Integer(id) }
      end

      def argument(name, value)
        case TYPES[name]
        when "text" then Text.storable(name, value)
        when "jsonb" then Text.json(name, value)
        when "interval" then format("%.6f seconds", Text.seconds(name, value))
        when "text[]"
          Text.array(listed(name, value, '["staff", "user:7"]').map { |entry| Text.storable("entry of #{name}", entry) })
        when "boolean"
          [true, false].include?(value) ? value.to_s : raise(Error, "#{name} cannot be #{value.inspect}. Pass true or false.")
        end
      end

      def listed(what, value, example)
        return value.to_a if value.is_a?(Enumerable) && !value.is_a?(Hash)

        raise Error, "#{what} is of class #{value.class}. Pass an Array, such as #{example}."
      end
    end
  end
end
