# Counts the placements of queens by backtracking: bit masks and uneven parallel branches.

def place(rows, cols, left, right):
  switch rows:
    case 0:
      return 1
    case _:
      return scan(rows-1, cols, left, right, 0xFF & ((cols | left | right) ^ 0xFF))

def scan(rows, cols, left, right, free):
  if free:
    rest = free & (free - 1)
    bit = free ^ rest
    here = place(rows, cols | bit, (left | bit) * 2, (right | bit) / 2)
    return here + scan(rows, cols, left, right, rest)
  else:
    return 0

def repeat(n):
  switch n:
    case 0:
      return 0
    case _:
      return place(8, 0, 0, 0) + repeat(n-1)

def main:
  return repeat(8)
