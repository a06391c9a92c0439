# The second branch lacks its colon.
def clamp(x: u24, limit: u24) -> u24:
  if x > limit:
    return limit
  else
    return x

def main() -> u24:
  return clamp(12, 10)
