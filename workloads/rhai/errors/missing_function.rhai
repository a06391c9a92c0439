// `area` is called with one argument too few.
fn area(width, height) { width * height }
print(area(3));
