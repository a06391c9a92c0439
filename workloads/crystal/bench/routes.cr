# Shortest routes in a generic graph, with its specs.
require "spec"

class Graph(Node, Cost)
  @edges = Hash(Node, Array({Node, Cost})).new { |edges, node| edges[node] = [] of {Node, Cost} }

  def link(from : Node, to : Node, cost : Cost) : self
    @edges[from] << {to, cost}
    self
  end

  def distances(start : Node) : Hash(Node, Cost)
    best = {start => Cost.zero}
    queue = Deque{start}
    while node = queue.shift?
      @edges[node].each do |(other, cost)|
        total = best[node] + cost
        next if (known = best[other]?) && known <= total
        best[other] = total
        queue << other
      end
    end
    best
  end
end

describe Graph do
  {% for cost in %w(Int32 Int64 UInt16 Float32 Float64) %}
    it "takes the cheaper way with {{cost.id}} costs" do
      graph = Graph(String, {{cost.id}}).new
      {"ab" => 1, "bc" => 2, "ac" => 9}.each { |ends, cost| graph.link(ends[0, 1], ends[1, 1], {{cost.id}}.new(cost)) }
      graph.distances("a")["c"].should eq 3
    end
  {% end %}

  it "crosses a grid" do
    graph = Graph({Int32, Int32}, Time::Span).new
    Indexable.each_cartesian([(0..8).to_a, (0..8).to_a]) do |(x, y)|
      graph.link({x, y}, {x + 1, y}, 1.second).link({x, y}, {x, y + 1}, 2.seconds)
    end
    graph.distances({0, 0}).values.max.should be > 20.seconds
  end
end
