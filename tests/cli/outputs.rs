//! Wrong output in the places where it is easily missed, and programs that never give any.

use std::time::{Duration, Instant};

use crate::fixture::*;

const RIGHT: &str = "--set optimize.compiler=own";
/// Builds differ here as they would after a miscompile.
const WRONG: &str = "--set optimize.compiler=own --set optimize.flags=-DWRONG=1";

/// A C program with this `body`, which may `put` a number in a file and `get` it back.
fn program(body: &str) -> Project {
    let project = Project::empty();
    project.write("Makefile", "app: main.c\n\t$(CC) -O2 $(CFLAGS) -o app main.c\n");
    let start = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/stat.h>
        #include <unistd.h>
        #ifndef WRONG
        #define WRONG 0
        #endif
        void put(const char *name, int n) { FILE *f = fopen(name, "w"); fprintf(f, "%d", n); fclose(f); }
        int get(const char *name) { int n; FILE *f = fopen(name, "r"); return f && fscanf(f, "%d", &n) == 1 ? n : -1; }"#;
    project.write("main.c", &format!("{start}\nint main(int argc, char **argv) {{ {body}; return 0; }}\n"));
    project
}

#[test]
fn a_file_that_is_written_only_if_it_would_differ_is_compared() {
    let project = program(r#"if (get("table") != 7 + WRONG) put("table", 7 + WRONG); puts("done")"#);
    // The generic build never has to write it.
    project.write("table", "7");
    project.run(&format!("--train {{bin}} {WRONG}")).fails_gate("output").says("the file `table` differs");
    project.run(&format!("--train {{bin}} {RIGHT}")).published();
}

#[test]
fn inputs_that_take_turns_at_such_a_file_are_compared_and_it_is_no_change_to_the_source() {
    let project = program(r#"int n = get(argv[1]) + WRONG; if (get("table") != n) put("table", n)"#);
    [("a.in", "10"), ("b.in", "20")].iter().for_each(|(name, text)| project.write(name, text));
    project.write("pgoforge.toml", "[[train]]\nrun = '{bin} {input}'\ninputs = '*.in'\nserial = true");
    project.run(RIGHT).published();
    assert!(builds(&project.run(RIGHT).published()).is_empty());
    project.run(WRONG).fails_gate("output").says("the file `table` differs");
}

#[test]
fn a_steady_banner_or_another_workload_does_not_excuse_unsteady_output() {
    let project = program(
        r#"fputs("app 1.0\n", argv[1][0] == 'o' ? stderr : stdout);
        if (argv[1][0] == 'f') put(argv[2], getpid());
        else if (argv[1][0] != 's') fprintf(argv[1][0] == 'o' ? stdout : stderr, "%d\n", getpid());
        if (argv[1][0] == 'e') return 1"#,
    );
    let with = |workload: &str| {
        project.write("pgoforge.toml", &format!("[[train]]\nrun = '{{bin}} steady'\n[[bench]]\n{workload}"));
        project.run(RIGHT)
    };
    for (workload, part) in [
        ("run = '{bin} output'", "standard output"),
        ("run = '{bin} file {out}/a'", "{out}/a"),
        ("run = '{bin} error'\nstatus = 1", "standard error"),
    ] {
        let refused = with(workload).fails_gate("output").says(&format!("{part} was not compared"));
        assert!(!refused.stderr().contains("build instrumented"));
    }
    with("run = '{bin} log'").says("standard error was not compared").published();
}

#[test]
fn a_second_file_and_each_files_mode_are_compared() {
    let project = program(
        r#"put(argv[2], 1); chmod(argv[2], WRONG && argc == 3 ? 0644 : 0755); if (argc > 3) put(argv[3], WRONG)"#,
    );
    for (words, shown) in [
        ("-o ../first ../second", "second` differs"),
        ("-o {out}/first ../second", "second` differs"),
        ("-o ../first", "optimized: mode 644"),
        ("-o {out}/first", "generic: mode 755"),
    ] {
        project.run(&format!("--train '{{bin}} {words}' {WRONG}")).fails_gate("output").says(shown);
    }
}

#[test]
fn outputs_names_the_files_to_compare_and_every_run_must_write_them() {
    let project = program(
        r#"put("../far/away", WRONG); put("near", WRONG); if (get("../far/once") < 0) put("../far/once", WRONG)"#,
    );
    project.write("../far/away", "");
    let with = |keys: &str| {
        project.write("pgoforge.toml", &format!("[[train]]\nrun = '{{bin}}'\n{keys}"));
        project.run(WRONG)
    };
    with("outputs = '../far/a*'").fails_gate("output").says("away` differs");
    with("outputs = '../far/once'").exits(2).says("Remove it in a `before` command");
    with("outputs = '../far/once'\nbefore = 'rm ../far/once'").fails_gate("output").says("once` differs");
    with("outputs = 'absent'").exits(2).says("no file matches");
    with("outputs = 'near'\ncheck = 'status'").exits(2).before_building();
    with("outputs = []").published();
}

#[test]
fn a_source_file_that_every_run_rewrites_neither_stops_package_nor_rebuilds_for_ever() {
    let project = program(r#"put("last-run", getpid()); puts("done")"#);
    project.write("last-run", "0");
    project.append("Makefile", "app: last-run\n");
    let run = || project.run(&format!("--train {{bin}} {RIGHT}")).published();
    run();
    project.pgoforge("package --out dist").exits(0);
    run();
    assert!(builds(&run()).is_empty());
    project.append("main.c", "\n");
    project.pgoforge("package --out dist").exits(2).says("in main.c");
}

#[test]
fn a_variant_that_hangs_is_ended_long_before_the_workloads_timeout() {
    let project = program(r#"while (WRONG && !getenv("GCOV_PREFIX")) pause(); puts("done")"#);
    let began = Instant::now();
    project.run(&format!("--train {{bin}} {WRONG}")).fails_gate("output").says("taken to hang");
    assert!(began.elapsed() < Duration::from_secs(600));
}

#[test]
fn arguments_cross_ssh_whole() {
    let project = program(r#"for (int i = 1; i < argc; i++) printf("[%s]", argv[i])"#);
    project.script("../tools/ssh", "shift; cd /; exec env -i PATH=\"$PATH\" sh -c \"$*\"");
    project.write(
        "../a recipe/pgoforge.toml",
        &format!(
            r#"
            source.path = '{}'
            build.runner = '{} board cd {{folder}} "&&" env {{env}}'
            [[train]]
            run = '''{{bin}} "a  b" "it's 'x'" "" "*" '$HOME;' '\n' '''
            expect = '''^\[a  b\]\[it's 'x'\]\[\]\[\*\]\[\$HOME;\]\[\\n\]$'''
            [[bench]]
            run = '''sh -c '{{bin}} "c d"' '''
            expect = '^\[c d\]$'
            "#,
            project.root.display(),
            project.root.with_file_name("tools/ssh").display()
        ),
    );
    project.run(&format!("'../a recipe' {RIGHT}")).published();
}
