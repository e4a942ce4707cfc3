require_relative "application"

Rails.application.initialize!
require_relative "chat"
