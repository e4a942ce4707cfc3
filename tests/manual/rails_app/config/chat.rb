# What the manual leaves to the reader. Its own classes are added below.

class ApplicationRecord < ActiveRecord::Base
  self.abstract_class = true
end

class Room < ApplicationRecord
  has_many :messages
end

class ApplicationController < ActionController::Base
  skip_forgery_protection
end

class RoomsController < ApplicationController
  before_action { @room = Room.find(params[:id]) }

  def show; end

  def say
    @room.messages.create!(body: params[:body])
    head :created
  end
end

