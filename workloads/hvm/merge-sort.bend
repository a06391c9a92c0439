# Sorts a linked list: constructors, matches and long sequential stretches.

type Seq:
  End
  Link { head, ~tail }

def merge(xs, ys):
  match xs:
    case Seq/End:
      return ys
    case Seq/Link:
      return merge_with(xs.head, xs.tail, ys)

def merge_with(x, xs, ys):
  match ys:
    case Seq/End:
      return Seq/Link(x, xs)
    case Seq/Link:
      if x < ys.head:
        return Seq/Link(x, merge_with(ys.head, ys.tail, xs))
      else:
        return Seq/Link(ys.head, merge_with(x, xs, ys.tail))

def sorted(depth, seed):
  switch depth:
    case 0:
      return Seq/Link((seed * seed * 31 + seed * 7919) % 65521, Seq/End)
    case _:
      return merge(sorted(depth-1, seed * 2), sorted(depth-1, seed * 2 + 1))

def digest(xs, hash):
  match xs:
    case Seq/End:
      return hash
    case Seq/Link:
      return digest(xs.tail, hash * 33 + xs.head)

def main:
  return digest(sorted(12, 1), 0)
