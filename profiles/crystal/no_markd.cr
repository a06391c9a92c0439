# Stands in for the markd shard, which only `crystal docs` uses.
module Markd
  class Options
  end

  module Parser
    def self.parse(source, options) : String
      abort "This compiler was built without the markd shard, and has no `crystal docs`."
    end
  end
end

class Crystal::Doc::MarkdDocRenderer
  def initialize(context, options)
  end

  def render(document) : String
    ""
  end
end
