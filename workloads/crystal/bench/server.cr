# A small web service that keeps notes in memory.
require "http/server"
require "json"
require "uuid"
require "uuid/json"

struct Note
  include JSON::Serializable
  property id : UUID = UUID.random
  property title : String
  property tags = Set(String).new
  property created : Time = Time.utc
end

class Notes
  include HTTP::Handler

  @notes = {} of UUID => Note
  @lock = Mutex.new

  def call(context)
    request, response = context.request, context.response
    response.content_type = "application/json"
    case {request.method, request.path}
    when {"GET", "/notes"}
      tag = request.query_params["tag"]?
      @notes.values.select { |note| !tag || note.tags.includes?(tag) }.sort_by!(&.created).to_json(response)
    when {"POST", "/notes"}
      note = Note.from_json(request.body || "")
      @lock.synchronize { @notes[note.id] = note }
      response.status = :created
    else
      call_next(context)
    end
  rescue error : JSON::ParseException
    context.response.respond_with_status(:bad_request, error.message)
  end
end

server = HTTP::Server.new([HTTP::ErrorHandler.new, HTTP::LogHandler.new, Notes.new])
Signal::INT.trap { server.close }
server.listen(ARGV.first?.try(&.to_i) || 8080)
