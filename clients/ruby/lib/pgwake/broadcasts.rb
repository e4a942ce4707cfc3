# frozen_string_literal: true

module Pgwake
  # Turbo Stream broadcasts from a model, in the transaction that changes the record.
  module Broadcasts
    extend ActiveSupport::Concern

    class_methods do
      # Adds, replaces and removes the record's partial on the pages that stream from +stream+.
      def pgwake_broadcasts_to(stream, inserts_by: :append, target: model_name.plural, **options)
        Changes.watch(self, stream) do |change|
          case change
          when :create then { action: inserts_by, target: target, **options }
          when :update then { action: :replace, **options }
          when :destroy then { action: :remove, **options.except(:locals, *TurboAction::CONTENT) }
          end
        end
      end

      # Refreshes the pages that stream from +stream+ after any change to the record.
      def pgwake_broadcasts_refreshes_to(stream, **options)
        Changes.watch(self, stream) { { action: :refresh, **options } }
      end
    end

    # Pgwake.broadcast_to on this record's connection, with its partial and its id as the defaults.
    def pgwake_broadcast_to(*streamables, action:, **options)
      unless options.key?(:target) || options.key?(:targets) || action.to_s == "refresh"
        options[:target] = %w[append prepend].include?(action.to_s) ? model_name.plural : self
      end
      if TurboAction::WITH_CONTENT.include?(action.to_s) && options.slice(*TurboAction::CONTENT).empty?
        options[:partial] = to_partial_path
      end
      options[:locals] = { model_name.element.to_sym => self, **options[:locals].to_h } if options[:partial]
      Pgwake.broadcast_to(streamables, action: action, via: self, **options)
    end
  end
end
