// The array is never closed.
let sizes = [1, 2, 3;
print(sizes);
