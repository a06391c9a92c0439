// Script functions: recursion, early returns, closures and function pointers.

fn choose(n, k) {
    if k == 0 || k == n { return 1; }
    choose(n - 1, k - 1) + choose(n - 1, k)
}

fn gcd(a, b) { if b == 0 { a } else { gcd(b, a % b) } }

fn clamp(value, low, high) { max(low, min(value, high)) }

fn clamp(value) { clamp(value, 0, 255) }

fn hanoi(discs, from, to, spare) {
    if discs == 0 { return 0; }
    hanoi(discs - 1, from, spare, to) + 1 + hanoi(discs - 1, spare, to, from)
}

fn compose(f, g) { |x| g.call(f.call(x)) }

print(choose(14, 7));
print(hanoi(10, "left", "right", "middle"));

let coprime = 0;
for a in 1..40 {
    for b in 1..30 {
        if gcd(a, b) == 1 { coprime += clamp(a * b - 100); }
    }
}
print(coprime);

let calls = 0;
let counted = |x| { calls += 1; x + 1 };
let pipeline = compose(counted, Fn("gcd").curry(360));
let sum = 0;
for i in 0..800 { sum += pipeline.call(i); }
print(`${sum} after ${calls} calls`);
