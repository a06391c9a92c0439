# `heigth` is misspelled.
def area(width, height):
  return width * heigth

def main():
  return area(3, 4)
