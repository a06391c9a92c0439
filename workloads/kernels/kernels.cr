# Six small kernels. The argument names one, which prints its own time and its result.

def timed
  began = Time.monotonic
  result = yield
  puts "ms=#{(Time.monotonic - began).total_milliseconds.round(3)}", "total=#{result}"
end

def float_sum(values : Slice(Float32))
  sum = 0.0
  values.each { |value| sum += value }
  sum.to_u64
end

def integer_loops(one)
  sum = 0_u64
  (one...3000).each do |row|
    (1_u64...3000).each { |column| sum += ((row * column) % 1009) ^ (column >> 3) }
  end
  sum
end

def branches(one)
  sum = 0_u64
  (one...100_000).each do |n|
    until n == 1
      n = n.odd? ? n * 3 + 1 : n // 2
      sum += 1
    end
  end
  sum
end

def paths(across : UInt64, down : UInt64) : UInt64
  across == 0 || down == 0 ? 1_u64 : paths(across - 1, down) + paths(across, down - 1)
end

class Node
  def initialize(depth : UInt64)
    @left, @right = Node.new(depth - 1), Node.new(depth - 1) if depth > 0
  end

  @left : Node?
  @right : Node?

  def count : Int32
    1 + (@left.try(&.count) || 0) + (@right.try(&.count) || 0)
  end
end

def strings(one)
  state = one
  400_000.times.sum do
    state = state &* 6364136223846793005_u64 &+ 1442695040888963407_u64
    text = "key-#{state >> 33}"
    text.bytesize + (text.includes?("42") ? 100 : 0)
  end
end

# A 1 that the compiler cannot see keeps it from working the result out.
one = ARGV.size.to_u64
case ARGV[0]?
when "float-sum"
  values = Slice(Float32).new(20_000_000 * ARGV.size, 0.5_f32)
  timed { float_sum(values) }
when "integer-loops" then timed { integer_loops(one) }
when "branches"      then timed { branches(one) }
when "calls"         then timed { paths(one + 12, 13_u64) }
when "allocation"    then timed { 100.times.sum { Node.new(one + 12).count } }
when "strings"       then timed { strings(one) }
else                      exit 2
end
