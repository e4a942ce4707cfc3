# frozen_string_literal: true

class ApplicationRecord < ActiveRecord::Base
  self.abstract_class = true
  connects_to database: { writing: :primary, reading: :replica }
end

class OtherRecord < ActiveRecord::Base
  self.abstract_class = true
  connects_to database: { writing: :other }
end

class BareRecord < ActiveRecord::Base
  self.abstract_class = true
  connects_to database: { writing: :bare }
end

[ApplicationRecord, OtherRecord].each do |base|
  base.connection.execute(<<~SQL)
    SELECT pgwake.create_queue('turbo');
    CREATE TABLE rooms (id bigserial PRIMARY KEY, type text, name text, updated_at timestamp);
    CREATE TABLE messages (id bigserial PRIMARY KEY, room_id bigint, body text, mood text, updated_at timestamp);
    CREATE TABLE labels (id bigserial PRIMARY KEY, message_id bigint, name text);
  SQL
end

class Room < ApplicationRecord
  has_many :messages

  def to_param = name
end

class Lobby < Room; end

class RefreshingRoom < Room
  pgwake_broadcasts_refreshes_to :itself
end

class Message < ApplicationRecord
  belongs_to :room, optional: true
  pgwake_broadcasts_to :room

  # Declared below the macro, on purpose.
  has_many :labels
  after_create { update!(mood: "set later") if body == "saves twice" }
  after_save { raise "a later callback failed" if body == "fails" }
  before_save { throw :abort if body == "halts" }
  before_destroy { throw :abort if body == "kept" }
end

class Label < ApplicationRecord
  belongs_to :message, optional: true, touch: true
end

class Whisper < ApplicationRecord
  self.table_name = "messages"
  pgwake_broadcasts_to ->(whisper) { [:whispers, whisper.room_id] },
                       inserts_by: :prepend, target: ->(whisper) { "in_#{whisper.room_id}" },
                       html: ->(whisper) { whisper.body }, visible_to: ->(whisper) { ["user:#{whisper.mood}"] }
end

class LastMessage < ApplicationRecord
  self.table_name = "messages"
  belongs_to :room, dependent: :destroy
  pgwake_broadcasts_refreshes_to :room
end

class Misnamed < ApplicationRecord
  self.table_name = "rooms"
  pgwake_broadcasts_refreshes_to :board
end

class Keyless < ApplicationRecord
  self.table_name = "rooms"
  self.primary_key = nil
  pgwake_broadcasts_refreshes_to "board"
end

class OtherRoom < OtherRecord
  self.table_name = "rooms"
  pgwake_broadcasts_refreshes_to :name
end

module Admin
  class Room < ApplicationRecord
    self.table_name = "rooms"
  end
end
