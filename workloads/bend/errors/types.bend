# A float is put into a list of whole numbers.
def prepend(xs: List(u24), weight: f24) -> List(u24):
  return List/Cons(weight, xs)

def main() -> List(u24):
  return prepend([1, 2], 0.5)
