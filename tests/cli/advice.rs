//! What users are told about their training.

use crate::fixture::*;

/// Adds or multiplies, as the first letter of its input file says.
fn calculator() -> Project {
    let project = Project::empty();
    let function = |name, sign| {
        format!(
            "long {name}(void) {{ volatile long x = 1; for (int i = 1; i < 99999; i++) x {sign}= i; return x; }}"
        )
    };
    project.write("sums/add.c", &function("add", '+'));
    project.write("products/multiply.c", &function("multiply", '*'));
    let main = "#include <stdio.h>\n#include <unistd.h>\nlong add(void), multiply(void);\n\
        int main(int argc, char **argv) { FILE *in = fopen(argv[1], \"r\"); int kind = getc(in);\n\
        if (getc(in) == '!') usleep(200000); return printf(\"%ld\\n\", kind == 'a' ? add() : multiply()) < 0; }";
    project.write("main.c", main);
    project.write("Makefile", "calc: main.c sums/add.c products/multiply.c\n\t$(CC) -O2 -fwrapv -o $@ $^\n");
    for (name, text) in
        [("examples/one", "a\n"), ("examples/slow", "a!\n"), ("more/two", "m!\n"), ("held-out", "m\n")]
    {
        project.write(&format!("{name}.calc"), text);
    }
    project
}

#[test]
fn narrow_training_is_diagnosed_with_either_compiler() {
    let project = calculator();
    for compiler in ["gcc", "clang"] {
        let args = format!(
            "--train '{{bin}} examples/one.calc' --bench '{{bin}} held-out.calc' --set optimize.compiler={compiler}"
        );
        let coverage = &project.run(&args).published()["profile"]["coverage"];
        assert!(
            coverage["overlap"].as_f64() < Some(0.01) && coverage["neglected"].as_f64() > Some(0.99),
            "{coverage}"
        );
        project.pgoforge("report dist").says("Training is narrow").says("in `products/` and `multiply`");
    }
}

#[test]
fn a_slow_input_is_named_if_it_adds_nothing_and_wide_training_is_not_called_narrow() {
    let project = calculator();
    let recipe = "[[train]]\nname = 'all'\nrun = '{bin} {input}'\ninputs = ['examples/*', 'more/*']\n[[bench]]\nrun = '{bin} held-out.calc'\n";
    project.write("pgoforge.toml", recipe);
    project.write("examples/again.calc", "a\n");
    project.sh("for n in 1 2 3 4 5 6 7 8; do cp examples/one.calc examples/$n.calc; done");
    let profile = &project.run("").published()["profile"];
    named(&profile["redundant"], "workload `all` on slow.calc");
    assert!(
        !profile["redundant"].to_string().contains("two.calc")
            && profile["coverage"]["neglected"].as_f64() < Some(0.01),
        "{profile}"
    );
}

#[test]
fn without_training_the_projects_own_examples_are_suggested_and_work() {
    let project = calculator();
    project.pgoforge("run").exits(2).says("--train '{bin} examples/slow.calc'").before_building();
    project.pgoforge("init").exits(0);
    assert!(project.read("pgoforge.toml").contains("\ninputs = [\"examples/**/*.calc\"]"));
    project.run("").published();
}
