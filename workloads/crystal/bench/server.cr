# A small network service that keeps notes in memory. It does without http/server, whose
# template macro makes even a front-end run compile a helper with LLVM.
require "json"
require "socket"
require "uri"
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
  @notes = {} of UUID => Note
  @lock = Mutex.new

  def answer(line : String, io : IO)
    verb, _, rest = line.partition(' ')
    case verb
    when "LIST"
      tag = URI::Params.parse(rest)["tag"]?
      @notes.values.select { |note| !tag || note.tags.includes?(tag) }.sort_by!(&.created).to_json(io)
    when "ADD"
      note = Note.from_json(rest)
      @lock.synchronize { @notes[note.id] = note }
      note.id.to_json(io)
    else
      {error: "unknown verb"}.to_json(io)
    end
  rescue error : JSON::ParseException
    {error: error.message}.to_json(io)
  ensure
    io.puts
  end

  def serve(client : TCPSocket)
    client.each_line { |line| answer(line, client) }
  ensure
    client.close
  end
end

notes = Notes.new
server = TCPServer.new("localhost", ARGV.first?.try(&.to_i) || 8080)
Signal::INT.trap { server.close }
while client = server.accept?
  spawn notes.serve(client)
end
