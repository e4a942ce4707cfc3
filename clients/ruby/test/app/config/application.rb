# frozen_string_literal: true

require "json"
require "logger"
require "rails"
require "active_record/railtie"
require "action_controller/railtie"
require "pgwake"

# A server drains "primary". None drains "other", and "bare" has no pgwake schema. "other" stands in
# as the replica too: a cursor's epoch then tells which database it came from.
DATABASES = JSON.parse(ENV.fetch("TEST_DATABASES")).then do |given|
  given.merge("replica" => given["other"].merge("replica" => true))
end

class TestApplication < Rails::Application
  config.root = File.expand_path("..", __dir__)
  config.load_defaults Rails::VERSION::STRING.to_f
  config.eager_load = false
  config.cache_classes = true
  config.cache_store = :memory_store
  config.logger = ActiveSupport::Logger.new(File::NULL)
  config.hosts.clear
  config.action_dispatch.show_exceptions = Rails::VERSION::STRING >= "7.1" ? :none : false
  config.active_record.maintain_test_schema = false
end

TestApplication.initialize!
require_relative "../models"
require_relative "../controllers"

Rails.application.routes.draw do
  %w[show plain away reading reading_with_since].each { |action| get action => "pages##{action}" }
end
