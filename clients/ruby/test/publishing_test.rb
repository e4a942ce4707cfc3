# frozen_string_literal: true

require_relative "test_helper"

class PublishingTest < ActiveSupport::TestCase
  AWKWARD = %(a'b"c\\d $1 ? :e %s {f,g} NULL <i>&é😀\n'; DROP TABLE rooms; --)

  setup { @stream = new_stream }

  test "an event exists once its transaction commits" do
    ApplicationRecord.transaction do
      assert_kind_of Integer, Pgwake.publish(@stream, { id: 1 })
      assert_empty committed(@stream)
    end
    assert_equal [{ "id" => 1 }], committed(@stream)
  end

  test "a rollback takes every kind of event with it, also as a lazy transaction's first statement" do
    [[:publish, 1], [:publish_text, "a"], [:publish_batch, [1, 2]]].each do |method, data|
      ApplicationRecord.transaction do
        Pgwake.public_send(method, @stream, data)
        raise ActiveRecord::Rollback
      end
    end
    assert_empty committed(@stream)
  end

  test "a savepoint's rollback takes only its own events" do
    ApplicationRecord.transaction do
      Pgwake.publish(@stream, 1)
      ApplicationRecord.transaction(requires_new: true) do
        Pgwake.publish(@stream, 2)
        raise ActiveRecord::Rollback
      end
      Pgwake.publish(@stream, 3)
    end
    assert_equal [1, 3], committed(@stream)
  end

  test "the query cache answers no publish and no cursor" do
    ApplicationRecord.cache do
      2.times { Pgwake.publish(@stream, "same") }
      wait_for_server
      before = Pgwake.current_cursor(@stream)
      outsider { |connection| connection.exec_params("SELECT pgwake.publish($1, '1')", [@stream]) }
      wait_for_server
      assert_not_equal before, Pgwake.current_cursor(@stream)
    end
    assert_equal ["same", "same", 1], committed(@stream)
  end

  test "data cached before a cursor is read again after it" do
    room = Room.create!(name: "old")
    ApplicationRecord.cache do
      assert_equal "old", Room.find(room.id).name
      outsider { |connection| connection.exec("UPDATE rooms SET name = 'new' WHERE id = #{room.id}") }
      assert_equal "old", Room.find(room.id).name
      Pgwake.current_cursor(@stream)
      assert_equal "new", Room.find(room.id).name
    end
  end

  test "a cursor covers each pattern's queue" do
    assert_match(/\Adefault\..*~turbo\./, Pgwake.current_cursor("a", "turbo:*"))
  end

  test "text stays text, in data, names and options" do
    stream = "#{@stream} '\"\\$1{é}"
    Pgwake.publish(stream, AWKWARD, event: "it's", tags: { "k'" => AWKWARD }, info: { by: AWKWARD })
    Pgwake.publish_text(stream, AWKWARD.b, visible_to: [AWKWARD])
    Pgwake.publish_batch(stream, [AWKWARD, nil, [1], { AWKWARD => 2**70 }])
    Pgwake.publish_text(stream, "é".encode("ISO-8859-1"))
    events = served(stream, Pgwake.token(subscribe: [stream], groups: [AWKWARD]))
    assert_equal [AWKWARD, AWKWARD, AWKWARD, nil, [1], { AWKWARD => 2**70 }, "é"], events.pluck("data")
    assert_equal ["it's", { "k'" => AWKWARD }, { "by" => AWKWARD }], events.first.values_at("event", "tags", "info")
  end

  test "each further argument reaches the event" do
    Pgwake.publish(@stream, 1, idempotency_key: "k", idempotency_ttl: 1.hour, exclude: "tab", transient: true, event: nil)
    Pgwake.publish_text(@stream, "a", visible_to: [], final: true, via: Room)
    ids = Pgwake.publish_batch(@stream, [1, 2], idempotency_key: :b, idempotency_ttl: 0.5, final: true)
    wait_for_server
    rows = outsider { |it| it.exec_params("SELECT msg_id, headers FROM pgwake.a_default WHERE stream = $1 ORDER BY 1", [@stream]).values }
    assert_equal [
      { "idempotency_key" => "k", "idempotency_ttl" => 3600, "exclude" => "tab", "transient" => true },
      { "text" => true, "visible_to" => [], "final" => true },
      { "idempotency_key" => "b:1", "idempotency_ttl" => 0.5 },
      { "idempotency_key" => "b:2", "idempotency_ttl" => 0.5, "final" => true }
    ], (rows.map { |row| JSON.parse(row.last) })
    assert_equal ids, (rows.last(2).map { |row| row.first.to_i })
    assert_empty Pgwake.publish_batch(@stream, [])
  end

  test "via and record_class_name choose the database and its transaction" do
    OtherRecord.transaction do
      Pgwake.publish(@stream, "lost", via: OtherRoom)
      raise ActiveRecord::Rollback
    end
    Pgwake.publish(@stream, "by record", via: OtherRoom.new)
    with_record_class("OtherRecord") { Pgwake.publish(@stream, "by setting") }
    assert_equal ["by record", "by setting"], committed(@stream, "other")
    assert_empty committed(@stream)
  end

  test "it does not publish while writes are prevented" do
    ApplicationRecord.connected_to(role: :reading) do
      assert_raises(ActiveRecord::ReadOnlyError) { Pgwake.publish(@stream, 1) }
    end
    ApplicationRecord.connected_to(role: :writing, prevent_writes: true) do
      assert_raises(ActiveRecord::ReadOnlyError) { Pgwake.publish(@stream, 1) }
    end
    assert_empty committed(@stream) + committed(@stream, "other")
  end

  test "bad input is refused with the cause and the fix" do
    assert_refused(/braces/) { Pgwake.publish(@stream, status: "paid") }
    assert_refused(/no option :visble_to.*visible_to/) { Pgwake.publish(@stream, 1, visble_to: []) }
    assert_refused(/visible_to is of class String. Pass an Array/) { Pgwake.publish(@stream, 1, visible_to: "staff") }
    assert_refused(/entry of visible_to is of class NilClass/) { Pgwake.publish(@stream, 1, visible_to: [nil]) }
    assert_refused(/true or false/) { Pgwake.publish(@stream, 1, final: "no") }
    assert_refused(/duration/) { Pgwake.publish(@stream, 1, idempotency_key: "k", idempotency_ttl: "soon") }
    assert_refused(/batch is of class Hash/) { Pgwake.publish_batch(@stream, { a: 1 }) }
    assert_refused(/text is of class Hash. Pass a String/) { Pgwake.publish_text(@stream, { a: 1 }) }
    assert_refused(/NUL.*encode/) { Pgwake.publish_text(@stream, "\0") }
    assert_refused(/NUL.*encode/) { Pgwake.publish(@stream, "\0") }
    assert_refused(/UTF-8/) { Pgwake.publish_text(@stream, "\xff") }
    assert_refused(/UTF-8/) { Pgwake.publish(@stream, ["\xff"]) }
    assert_refused(/1 MiB.*URL/) { Pgwake.publish_text(@stream, "a" * (2**20 + 1)) }
    assert_refused(/not a valid stream name.*255/) { Pgwake.publish("a*", 1) }
    assert_refused(/"nope" does not exist.*create_queue/) { Pgwake.publish("nope:1", 1) }
    assert_refused(/no pgwake schema.*pgwake:install/) { Pgwake.publish(@stream, 1, via: BareRecord) }
    assert_refused(/String has no database/) { Pgwake.publish(@stream, 1, via: String) }
    assert_refused(/no pattern/) { Pgwake.current_cursor }
    assert_empty committed(@stream)
  end

  test "a publish that waits behind drop_queue is told that its queue is gone" do
    outsider("other") do |dropper|
      dropper.exec("SELECT pgwake.create_queue('brief')")
      dropper.exec("BEGIN; SELECT pgwake.drop_queue('brief')")
      waiting = "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
      commit = Thread.new do
        wait_for { dropper.exec(waiting).any? }
      ensure
        dropper.exec("COMMIT")
      end
      assert_refused(/"brief" does not exist.*create_queue/) { Pgwake.publish("brief:1", 1, via: OtherRecord) }
      commit.join
    end
  end

  test "other failures stay Active Record's" do
    outsider("other") do |connection|
      connection.exec("BEGIN; LOCK pgwake.q_default")
      assert_raises(ActiveRecord::LockWaitTimeout) do
        OtherRecord.transaction do
          OtherRecord.connection.execute("SET LOCAL lock_timeout = 1")
          Pgwake.publish(@stream, 1, via: OtherRecord)
        end
      end
    end
  end
end
