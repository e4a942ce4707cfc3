# An app of your own has Bundler here, and pgwake in its Gemfile.
$LOAD_PATH.push File.expand_path("../../../clients/ruby/lib", __dir__)

require "logger"
require "rails"
require "active_record/railtie"
require "action_controller/railtie"
require "pgwake"

module Board
  class Application < Rails::Application
    config.load_defaults Rails::VERSION::STRING.to_f
    config.eager_load = false
    config.consider_all_requests_local = true
    config.logger = ActiveSupport::Logger.new($stderr)
    config.log_level = :warn
    config.active_record.dump_schema_after_migration = false
  end
end
