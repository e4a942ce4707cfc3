# frozen_string_literal: true

module Pgwake
  # Broadcasts a record's changes once its row is written, and so locked: the events then have the
  # order of the changes. Only models that declare broadcasts get this module.
  module Changes
    # The block gets the change, and returns pgwake_broadcast_to's options, of which any may be a Proc.
    def self.watch(model, stream, &options)
      unless model < self
        model.include(self)
        model.class_attribute :_pgwake_watchers, default: [], instance_accessor: false, instance_predicate: false
        model.after_touch { _pgwake_broadcasts(:update).each(&:call) }
        model.around_destroy :_pgwake_destroy, prepend: true
      end
      model._pgwake_watchers += [[stream, options]]
    end

    private

    # An after_save would run before the callbacks declared below it, such as those that save
    # children. This runs after them all, and still inside the transaction.
    def create_or_update(**, &block)
      change = new_record? ? :create : :update
      changed = changed_for_autosave?
      saved = super
      # A save that wrote nothing holds no lock, so its event could overtake a newer one.
      _pgwake_broadcasts(change).each(&:call) if saved && (changed || saved_changes?)
      saved
    end

    # Streams and audiences are worked out first, while the rows that they depend on still exist.
    def _pgwake_destroy
      broadcasts = persisted? ? _pgwake_broadcasts(:destroy) : []
      yield
      broadcasts.each(&:call) if destroyed?
    end

    def _pgwake_broadcasts(change)
      record = _pgwake_stored or return []
      self.class._pgwake_watchers.filter_map do |stream, options|
        streamables = _pgwake_streamables(record, stream)
        next if streamables.nil?

        given = options.call(change).transform_values { |value| value.is_a?(Proc) ? value.call(record) : value }
        -> { record.pgwake_broadcast_to(streamables, **given) }
      end
    end

    def _pgwake_streamables(record, stream)
      return stream.call(record) if stream.is_a?(Proc)
      return stream unless stream.is_a?(Symbol)
      return record.send(stream) if record.respond_to?(stream, true)

      raise Error, "#{record.class} has no method #{stream} to give its stream. For a fixed name, pass #{stream.to_s.inspect}."
    end

    # This object may predate another transaction's change, and would put old values on the page.
    def _pgwake_stored
      model = self.class.base_class
      raise Error, "#{model} has no primary key, and its broadcasts need one. Set primary_key." unless model.primary_key

      model.uncached { model.unscoped.find_by(Array(model.primary_key).to_h { |name| [name, self[name]] }) }
    end
  end
end
