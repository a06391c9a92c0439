// A small stack machine: switches, values of mixed types and exceptions.

fn pop_number() {
    let value = this.pop();
    switch type_of(value) {
        "i64" | "f64" => value,
        "()" => throw "empty stack",
        _ => throw #{ unexpected: value }
    }
}

fn execute(program, input) {
    let stack = [input];
    for op in program {
        switch op {
            "dup" => stack.push(stack[-1]),
            "add" => { let b = stack.pop_number(); stack[-1] += b; }
            "mul" => { let b = stack.pop_number(); stack[-1] *= b; }
            "div" => { let b = stack.pop_number(); stack[-1] /= b; }
            "drop" => { stack.pop_number(); }
            _ => stack.push(op)
        }
    }
    stack.pop_number()
}

let programs = [
    ["dup", "mul", 3, "add", 2, "div"],
    [7, "add", "dup", "dup", "mul", "add"],
    [1.5, "mul", 4, "add", "dup", "add"],
    ["dup", 5, "mul", "add", 9, "drop"],
];
let broken = [["drop", "drop"], [true, "add"], [0, "div"]];

let sizes = #{ small: 0, medium: 0, large: 0 };
let failures = 0;
for input in 0..1000 {
    try {
        let program = if input % 25 == 0 { broken[input % 3] } else { programs[input % 4] };
        switch execute(program, input).to_int() {
            0 => (),
            1..1000 => sizes.small += 1,
            1000..=99_999 => sizes.medium += 1,
            _ => sizes.large += 1
        }
    } catch (error) {
        failures += if type_of(error) == "string" { 1 } else { 1000 };
    }
}
print(`${sizes}, failures: ${failures}`);
