// Indexing, sorting and the array functions that take closures.

fn draws(count) {
    let state = 12345;
    let values = [];
    for i in 0..count {
        state = (state * 1103515245 + 12345) % 2147483648;
        values.push(state % 1000);
    }
    values
}

fn merge_sort(values) {
    if values.len() < 2 { return values; }
    let right = merge_sort(values.split(values.len() / 2));
    let left = merge_sort(values);
    let merged = [];
    while !left.is_empty() && !right.is_empty() {
        merged.push(if left[0] <= right[0] { left.shift() } else { right.shift() });
    }
    merged + left + right
}

let values = draws(400);
let sorted = merge_sort(values);
let descending = values;
descending.sort(|a, b| b - a);
descending.reverse();
print(sorted == descending);

let insertion = values.extract(0, 120);
for i in 1..insertion.len {
    let item = insertion[i];
    let j = i;
    while j > 0 && insertion[j - 1] > item {
        insertion[j] = insertion[j - 1];
        j -= 1;
    }
    insertion[j] = item;
}
print(insertion[-1]);

for modulus in 2..6 {
    print(values.filter(|v| v % modulus == 0).map(|v, i| v * i).reduce(|sum, v| sum + v, 0));
}
print(values.some(|v| v > 990) && values.all(|v| v >= 0) && 1000 !in values);

// The best load of a knapsack, as a table of rows.
let row = [];
row.pad(101, 0);
let best = [row];
for (weight, i) in values.extract(0, 40).map(|v| v % 23 + 1) {
    best.push(row);
    for room in 0..=100 {
        best[i + 1][room] = best[i][room];
        if weight <= room && best[i][room - weight] + values[i] > best[i][room] {
            best[i + 1][room] = best[i][room - weight] + values[i];
        }
    }
}
print(best[-1][100]);
