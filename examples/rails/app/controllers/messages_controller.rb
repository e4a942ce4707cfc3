class MessagesController < ApplicationController
  pgwake_cursor only: :index

  def index
    @messages = Message.order(id: :desc)
  end

  def new
  end

  # The answer is only a new form. The list changes through pgwake, in every window alike.
  def create
    outcome = "Committed."
    Message.transaction do
      Message.create!(params.require(:message).permit(:body))
      if params[:roll_back]
        outcome = "Saved, broadcast and rolled back: no window shows it."
        raise ActiveRecord::Rollback
      end
    end
    redirect_to new_message_path, notice: outcome, status: :see_other
  rescue ActiveRecord::RecordInvalid => e
    redirect_to new_message_path, notice: "#{e.message}.", status: :see_other
  end

  def destroy
    Message.destroy_by(id: params[:id])
    head :no_content
  end
end
