// The loop runs one step past the end, inside a call.
fn sum(values) {
    let total = 0;
    for i in 0..=values.len() { total += values[i]; }
    total
}
print(sum([4, 8, 15]));
