# Differentiates and evaluates a formula: shared subtrees make the runtime copy and erase data.

type Formula:
  Const { value }
  Var
  Sum { ~left, ~right }
  Product { ~left, ~right }

def grow(depth, seed):
  switch depth:
    case 0:
      if seed % 3:
        return Formula/Var
      else:
        return Formula/Const(seed)
    case _:
      left = grow(depth-1, seed * 5 + 1)
      right = grow(depth-1, seed * 7 + 2)
      if seed % 5 < 2:
        return Formula/Product(left, right)
      else:
        return Formula/Sum(left, right)

def derive(f):
  match f:
    case Formula/Const:
      return Formula/Const(0)
    case Formula/Var:
      return Formula/Const(1)
    case Formula/Sum:
      return Formula/Sum(derive(f.left), derive(f.right))
    case Formula/Product:
      return Formula/Sum(Formula/Product(derive(f.left), f.right), Formula/Product(f.left, derive(f.right)))

def value(f, x):
  match f:
    case Formula/Const:
      return f.value
    case Formula/Var:
      return x
    case Formula/Sum:
      return value(f.left, x) + value(f.right, x)
    case Formula/Product:
      return value(f.left, x) * value(f.right, x) % 4093

def main:
  return value(derive(grow(12, 1)), 3)
