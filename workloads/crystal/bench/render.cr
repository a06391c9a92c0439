# Traces a few spheres into a PPM image, one fiber for each row.
record Vector, x : Float64, y : Float64, z : Float64 do
  {% for operator in %w(+ -) %}
    def {{operator.id}}(other : Vector)
      Vector.new(x {{operator.id}} other.x, y {{operator.id}} other.y, z {{operator.id}} other.z)
    end
  {% end %}

  def *(factor : Number)
    Vector.new(x * factor, y * factor, z * factor)
  end

  def dot(other : Vector)
    x * other.x + y * other.y + z * other.z
  end

  def unit
    self * (1 / Math.sqrt(dot(self)))
  end
end

record Sphere, centre : Vector, radius : Float64, colour : Vector do
  def hit(direction : Vector) : Float64?
    along = centre.dot(direction)
    inside = radius ** 2 - centre.dot(centre) + along ** 2
    along - Math.sqrt(inside) if inside > 0
  end
end

SIZE = 256
random = Random.new(7)
spheres = Array.new(12) do
  centre = Vector.new(random.rand(-3.0..3.0), random.rand(-3.0..3.0), random.rand(6.0..9.0))
  Sphere.new(centre, random.rand(0.4..1.0), Vector.new(random.rand, random.rand, random.rand))
end

rows = Channel({Int32, Array(Vector)}).new
SIZE.times do |row|
  spawn do
    pixels = Array.new(SIZE) do |column|
      direction = Vector.new(column / SIZE - 0.5, row / SIZE - 0.5, 1).unit
      nearest = spheres.compact_map { |sphere| sphere.hit(direction).try { |far| {far, sphere} } }.min_by?(&.first)
      next Vector.new(0, 0, 0) unless nearest
      far, sphere = nearest
      sphere.colour * (sphere.centre - direction * far).unit.dot(direction).abs
    end
    rows.send({row, pixels})
  end
end

puts "P3 #{SIZE} #{SIZE} 255"
Array.new(SIZE) { rows.receive }.sort_by!(&.first).each do |_, pixels|
  puts pixels.flat_map { |pixel| [pixel.x, pixel.y, pixel.z] }.join(' ') { |part| (part * 255).to_u8 }
end
