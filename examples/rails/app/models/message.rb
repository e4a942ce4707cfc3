class Message < ApplicationRecord
  validates :body, presence: true, length: { maximum: 200 }

  pgwake_broadcasts_to "board", inserts_by: :prepend
end
