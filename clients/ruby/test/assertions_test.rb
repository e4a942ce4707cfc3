# frozen_string_literal: true

require_relative "test_helper"

# The assertions give the same answers wherever the events are.
module AssertionCases
  extend ActiveSupport::Concern

  included do
    setup { @stream = new_stream }

    test "they see the block's events on the stream, in order" do
      publish "earlier"
      events = capture_pgwake_events(@stream) do
        publish({ id: 1 }, event: "a", tags: { k: "v" })
        Pgwake.publish("#{@stream}x", "elsewhere")
        publish "text", transient: true
      end
      assert_equal [[{ "id" => 1 }, "a", { "k" => "v" }, false], ["text", nil, nil, true]],
                   (events.map { |event| [event.data, event.event, event.tags, event.transient] })
    end

    test "they pass over rolled-back events and repeats" do
      publish 1, idempotency_key: "k"
      publish 2, idempotency_key: "brief", idempotency_ttl: 0.001
      events = capture_pgwake_events(@stream) do
        publish 3, idempotency_key: "k"
        model.transaction(requires_new: true) do
          Pgwake.publish(@stream, 4)
          raise ActiveRecord::Rollback
        end
        model.connection.execute("SELECT pg_sleep(0.002)")
        publish 5, idempotency_key: "brief"
      end
      assert_equal [5], events.map(&:data)
    end

    test "they pass and fail as they should" do
      assert_pgwake_published(@stream, data: { id: 1 }, event: :paid, count: 1) { publish({ id: 1 }, event: "paid") }
      assert_no_pgwake_published(@stream, event: "paid") { publish 1 }
      assert_fails(/at least 1.*found 0.*"other"/) { assert_pgwake_published(@stream, event: "paid") { publish 1, event: "other" } }
      assert_fails(/Expected 2.*found 1/) { assert_pgwake_published(@stream, count: 2) { publish 1 } }
      assert_fails(/Expected 0/) { assert_no_pgwake_published(@stream) { publish nil } }
    end

    test "they match Turbo Stream actions" do
      room = Room.new(id: rand(1 << 60))
      update = -> { Pgwake.broadcast_to(room, :a, action: :update, target: room, html: "new") && settle }
      assert_equal ["new"], assert_pgwake_broadcast(room, :a, action: :update, target: room, &update).map(&:text)
      assert_no_pgwake_broadcast(room, &update)
      assert_fails(/found 0/) { assert_pgwake_broadcast(room, :a, action: :remove, &update) }
      assert_fails(/found 0/) { assert_pgwake_broadcast(room, :a, target: "other", &update) }
      assert_fails(/Expected 0/) { assert_no_pgwake_broadcast(room, :a, &update) }
    end
  end

  def model = ApplicationRecord
  def settle = nil

  def publish(data, **options)
    Pgwake.publish(@stream, data, **options)
    settle
  end

  def assert_fails(pattern, &block)
    assert_match pattern, assert_raises(Minitest::Assertion, &block).message
  end
end

class AssertionsInTransactionalTest < ActiveSupport::TestCase
  include AssertionCases

  self.use_transactional_tests = true

  test "a model's broadcasts are seen, though nothing commits" do
    room = Room.create!
    assert_pgwake_broadcast(room, action: :append, target: "messages", count: 1) { Message.create!(room: room) }
    assert_empty committed(Pgwake.turbo_stream_name(room))
  end

  test "an assertion that could not fail is refused" do
    assert_refused(/Pass one/) { assert_no_pgwake_published(@stream) }
    assert_refused(/is a pattern/) { assert_no_pgwake_published("a*") { nil } }
    assert_refused(/no field :evnt/) { assert_no_pgwake_published(@stream, evnt: "a") { nil } }
    assert_refused(/"nope" does not exist/) { assert_no_pgwake_published("nope:1") { nil } }
  end
end

class AssertionsWithServerTest < ActiveSupport::TestCase
  include AssertionCases

  def settle = wait_for_server
end

class AssertionsWithoutServerTest < ActiveSupport::TestCase
  include AssertionCases

  setup { Pgwake.record_class_name = "OtherRecord" }
  teardown { Pgwake.record_class_name = nil }

  def model = OtherRecord
end
