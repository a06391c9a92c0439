// Integer and float arithmetic in each kind of loop.

let longest = 0;
for start in 1..300 {
    let n = start;
    let steps = 0;
    while n != 1 {
        n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    if steps > longest { longest = steps; }
}
print(`longest Collatz chain: ${longest}`);

const MASK = 0xffff_ffff;
let state = 2463534242;
let ones = 0;
let round = 0;
do {
    state ^= (state << 13) & MASK;
    state ^= state >> 17;
    state ^= (state << 5) & MASK;
    if (state & 1) == 1 && round >= 10 || state < 1000 { ones += 1; }
    round += 1;
} while round < 5000;
print(`odd draws: ${ones}`);

let inside = 0;
for row in 0..24 {
    for column in range(0, 64, 2) {
        let cx = column.to_float() / 24.0 - 2.0;
        let cy = row / 12.0 - 1.0;
        let x = 0.0;
        let y = 0.0;
        let depth = 0;
        loop {
            if x * x + y * y > 4.0 { break; }
            if depth == 20 { inside += 1; break; }
            let next = x * x - y * y + cx;
            y = 2.0 * x * y + cy;
            x = next;
            depth += 1;
        }
    }
}
print(`points inside: ${inside}`);

let area = 0.0;
for i in 0..=2000 {
    if i % 7 == 0 { continue; }
    let t = i * 0.001;
    area += abs(sin(t) * exp(-t)) + sqrt(t) ** 3;
}
print(`area: ${area.round()}`);
