# frozen_string_literal: true

module Pgwake
  # Reads the cursor for pgwake_stream_from before anything else that a controller does.
  module PageCursor
    extend ActiveSupport::Concern

    # A cursor and the pool that it came from, or why there is none.
    Reading = Struct.new(:cursor, :pool, :error)

    included do
      class_attribute :_pgwake_cursor_rules, default: [], instance_accessor: false, instance_predicate: false
    end

    class_methods do
      # Declares the actions that may render pgwake_stream_from. Each costs them one query.
      def pgwake_cursor(only: nil, except: nil)
        self._pgwake_cursor_rules += [[only && Array(only).map(&:to_s), Array(except).map(&:to_s)]]
      end
    end

    private

    # Outside the callbacks, since any prepend_before_action could get ahead of one of our own.
    def process_action(*)
      @_pgwake_in_action = true
      wanted = self.class._pgwake_cursor_rules.any? do |only, except|
        (only.nil? || only.include?(action_name)) && !except.include?(action_name)
      end
      @_pgwake_reading = (_pgwake_read_cursor if wanted)
      super
    end

    # A failure is kept for the helper: the action may yet redirect, or render no stream.
    def _pgwake_read_cursor
      database = Database.of(nil)
      Reading.new(database.sparing_transaction { Pgwake.current_cursor("#{StreamName::QUEUE}:*") }, database.pool)
    rescue Error, ActiveRecord::ActiveRecordError, PG::Error => e
      Reading.new(nil, nil, e)
    end

    def _pgwake_cursor
      unless (reading = @_pgwake_reading)
        raise Error, "pgwake_stream_from needs a cursor from before the action ran. " \
                     "Add \"pgwake_cursor only: :#{action_name}\" to #{self.class}."
      end
      raise reading.error if reading.error
      return reading.cursor if reading.pool.equal?(Database.of(nil).pool)

      raise Error, "this page is rendered under another role or shard than its cursor was read in, and could miss " \
                   'events. Read Pgwake.current_cursor("turbo:*") first thing inside connected_to, and pass it as since:.'
    end

    # False for ApplicationController.render, whose HTML is nobody's page in particular.
    def _pgwake_in_action? = @_pgwake_in_action

    # Override it to give the page's tokens a sub, groups, info or claims of your own.
    def pgwake_claims = {}
  end
end
