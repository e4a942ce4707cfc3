# frozen_string_literal: true

module Pgwake
  # Writes a <turbo-stream> element.
  module TurboAction
    CONTENT = %i[partial html renderable].freeze
    OPTIONS = [:target, :targets, :attributes, :locals, *CONTENT].freeze
    WITH_CONTENT = %w[append prepend replace update before after].freeze

    class << self
      def html(action, target: nil, targets: nil, attributes: {}, **rendering)
        action = Text.storable("action", action)
        rendering = rendering.compact
        check(action, target || targets, rendering)
        target = ActionView::RecordIdentifier.dom_id(target) if target.respond_to?(:to_key)
        # With it, Turbo skips a refresh that the page's own request caused.
        request = ::Turbo.try(:current_request_id) if action == "refresh" && defined?(::Turbo)
        all = { action: action, target: target, targets: targets, "request-id": request }
        tags.content_tag("turbo-stream", template(rendering), all.merge(attributes.symbolize_keys).compact)
      end

      private

      def check(action, target, rendering)
        if target.blank? && (WITH_CONTENT.include?(action) || action == "remove")
          raise Error, "the action #{action} has nothing to act on. Pass target: (an id or a record) or targets: (a selector)."
        end

        given = rendering.slice(*CONTENT).size
        return if given == 1 || given.zero? && !WITH_CONTENT.include?(action)

        raise Error, "the action #{action} needs its content from exactly one of partial:, html: and renderable:."
      end

      def template(rendering)
        return if rendering.slice(*CONTENT).empty?
        return tags.content_tag("template", rendering[:html].to_s) if rendering.key?(:html)

        controller = "ApplicationController".safe_constantize
        controller = ActionController::Base unless controller && controller <= ActionController::Base
        html = SharedHtml.within("a broadcast") do
          options = { formats: [:html], layout: false, **rendering.except(:renderable) }
          rendering.key?(:renderable) ? controller.render(rendering[:renderable], options) : controller.render(options)
        end
        tags.content_tag("template", html.html_safe)
      end

      def tags = ActionController::Base.helpers
    end
  end
end
