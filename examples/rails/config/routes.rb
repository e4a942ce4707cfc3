Rails.application.routes.draw do
  root "messages#index"
  resources :messages, only: %i[new create destroy]

  # An app of your own gets Turbo from turbo-rails or its bundler.
  turbo = Rails.root.join("../../node_modules/@hotwired/turbo/dist")
  mount Rack::Files.new(turbo.to_s) => "/turbo"
end
