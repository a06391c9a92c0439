// Building, searching, slicing and converting strings.

const WORDS = ["river", "Stone", "level", "amber", "noon", "field", "naïve", "kayak", "orchard"];

fn run_lengths(text) {
    let out = "";
    let last = ' ';
    let run = 0;
    for c in text {
        if c == last { run += 1; continue; }
        if run > 0 { out += `${run}${last}`; }
        last = c;
        run = 1;
    }
    out + run + last
}

fn is_palindrome(word) {
    let size = word.len();
    for i in 0..size / 2 {
        if word[i] != word[size - 1 - i] { return false; }
    }
    true
}

let lines = [];
for i in 0..400 {
    lines.push(`  ${i * 37 % 1000}, ${WORDS[i % WORDS.len]} ${WORDS[i * i % WORDS.len]}, ${i / 8.0} `);
}

let sum = 0.0;
let palindromes = 0;
let report = "";
for line in lines {
    let cells = line.split(",");
    for i in 0..cells.len() { cells[i].trim(); }
    sum += parse_int(cells[0]) + parse_float(cells[2]);

    let title = cells[1].to_lower();
    let first = title.sub_string(0, title.index_of(' '));
    if is_palindrome(first) { palindromes += 1; }
    if title.ends_with("er") || "oo" in title {
        title.replace(" ", "--");
        title.pad(18, '.');
        report += title.to_upper() + "\n";
    }
}

print(`${sum}, ${palindromes} palindromes`);
print(run_lengths(report).len());
