# frozen_string_literal: true

require_relative "test_helper"

class StreamNameTest < ActiveSupport::TestCase
  delegate :turbo_stream_name, to: Pgwake

  test "a record is named by its base class and its id, never by its slug" do
    assert_equal "turbo:Room/5:messages:7", turbo_stream_name(Lobby.new(id: 5, name: "slug"), [:messages, 7])
    assert_equal "turbo:Admin.Room/5", turbo_stream_name(Admin::Room.new(id: 5))
  end

  test "different parts give different names, each of which is one exact stream" do
    long = "é" * 200
    lists = [
      ["a:b"], %w[a b], ["a%3Ab"], ["a"], ["A"], ["a "], ["*"], ["a*"], ["a%2A"], ["a\n"], ["a\u0085"], ["a\0"],
      [Room.new(id: 5)], ["Room/5"], ["Room", 5], [Admin::Room.new(id: 5)], [Message.new(id: 5)],
      [long], ["#{long}a"], [long, "a"], [turbo_stream_name(long).delete_prefix("turbo:")], ["a" * 249], ["a" * 250]
    ]
    names = lists.map { |list| turbo_stream_name(list) }
    assert_equal names, names.uniq
    # The schema refuses a name that is too long, or that has a * or a control character.
    names.each { |name| Pgwake.publish(name, name, via: OtherRecord) }
    assert_equal names, (names.flat_map { |name| committed(name, "other") })
  end

  test "a part that would drop out of the name is refused" do
    assert_refused(/nil cannot be part/) { turbo_stream_name(nil, :inbox) }
    assert_refused(/"" cannot be part/) { turbo_stream_name("", :inbox) }
    assert_refused(/Room with no id.*Save it/) { turbo_stream_name(Room.new, :inbox) }
    assert_refused(/class Hash cannot be part/) { turbo_stream_name({ a: 1 }, :inbox) }
    assert_refused(/needs a name/) { turbo_stream_name([]) }
  end
end
