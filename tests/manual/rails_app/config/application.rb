require "rails"
require "active_record/railtie"
require "action_controller/railtie"

Bundler.require

module Chat
  class Application < Rails::Application
    config.load_defaults Rails::VERSION::STRING.to_f
    config.eager_load = false
  end
end
