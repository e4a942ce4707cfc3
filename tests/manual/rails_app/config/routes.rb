Rails.application.routes.draw do
  get "rooms/:id" => "rooms#show"
  post "rooms/:id" => "rooms#say"
end
