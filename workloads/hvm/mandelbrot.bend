# Adds up escape times over a grid: floating point and tight loops.

def escape(fuel, x, y, cx, cy):
  switch fuel:
    case 0:
      return 0
    case _:
      if x * x + y * y > 4.0:
        return 0
      else:
        return 1 + escape(fuel-1, x * x - y * y + cx, 2.0 * x * y + cy, cx, cy)

def square(depth, x, y, side):
  switch depth:
    case 0:
      return escape(24, 0.0, 0.0, x, y)
    case _:
      half = side / 2.0
      low = square(depth-1, x, y, half) + square(depth-1, x + half, y, half)
      high = square(depth-1, x, y + half, half) + square(depth-1, x + half, y + half, half)
      return low + high

def main:
  return square(6, -2.0, -1.5, 3.0)
