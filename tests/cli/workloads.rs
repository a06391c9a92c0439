//! What a workload can be.

use crate::fixture::*;

fn counts(record: &serde_json::Value, workload: &str) -> f64 {
    named(&record["profile"]["workloads"], workload)["counts"].as_f64().unwrap()
}

#[test]
fn a_failing_workload_stops_the_run_before_the_second_build() {
    let project =
        Project::empty().rust(r#"if mode == "fail" { eprintln!("no such input"); std::process::exit(4) }"#);
    let failed = project
        .run("--train '{bin} fail'")
        .exits(3)
        .says("bin/app fail")
        .says("status 4")
        .says("| no such input");
    assert!(!failed.stderr().contains("build instrumented"));
    let log =
        failed.stderr().lines().find_map(|line| line.trim().strip_prefix("log: ").map(String::from)).unwrap();
    assert_eq!(project.read(&log), "no such input\n");
}

#[test]
fn inputs_standard_input_variables_set_up_statuses_and_weights_all_arrive() {
    let project = Project::empty().make();
    project.write(
        "main.c",
        r#"
        #include <stdio.h>
        #include <stdlib.h>
        int longest(int limit);
        int main(int argc, char **argv) {
            int limit = 0;
            if (fscanf(argc > 1 ? fopen(argv[1], "r") : stdin, "%d", &limit) != 1) return 7;
            printf("%d\n", longest(limit * atoi(getenv("TIMES"))));
        }"#,
    );
    for (name, text) in [("in/a.txt", "100"), ("in/deep/b.txt", "100"), ("bad.txt", "x")] {
        project.write(name, text);
    }
    project.write("pgoforge.toml", r#"
        train = [
            { name = "globbed", run = "{bin} {input}", inputs = "in/**/*.txt", env.TIMES = "1", weight = 3 },
            { name = "piped", run = "{bin}", stdin = "in/a.txt", env.TIMES = "1", before = "{bin} in/a.txt" },
            { name = "long", run = "{bin} {data}/n", setup = "sh -c '{bin} in/a.txt > {data}/n'", env.TIMES = "500" },
            { name = "rejected", run = "{bin} bad.txt", status = 7 },
        ]"#);
    let record = project.run("").published();
    assert!((counts(&record, "globbed") / counts(&record, "piped") - 2.0).abs() < 0.01);
    assert!(counts(&record, "long") > 100.0 * counts(&record, "globbed"));
    let share = |name| named(&record["profile"]["workloads"], name)["share"].as_f64().unwrap();
    assert!(
        (share("globbed") - 0.5).abs() < 0.03 && (share("long") - 1.0 / 6.0).abs() < 0.03,
        "{}",
        record["profile"]
    );
}

#[test]
fn time_and_memory_limits_end_a_workload() {
    let project = Project::empty().make();
    project.write("pgoforge.toml", "[[train]]\nrun = 'sleep 600'\ntimeout = '200ms'\n");
    project.run("").exits(3).says("passed its time limit of 200ms");
    project.write(
        "pgoforge.toml",
        "[[train]]\nrun = \"sh -c 'head -c 4G /dev/zero | tail'\"\nmemory = '64 MiB'\n",
    );
    project.run("").exits(3).says("passed its memory limit");
}

const WAYS_OUT: &str = r#"
train = [
    { name = "return", run = "{bin} return" },
    { name = "_exit", run = "{bin} _exit" },
    { name = "abort", run = "{bin} abort", status = 134 },
    { name = "fork", run = "{bin} fork" },
    { name = "term", run = "{bin} serve {scratch}/up", server = { ready = "test -e {scratch}/up", client = "echo hi" } },
    { name = "kill", run = "{bin} serve {scratch}/up", server = { ready = "test -e {scratch}/up", client = "echo hi", stop = "KILL" } },
]"#;

fn assert_all_counted(record: &serde_json::Value) {
    for (name, times) in [("_exit", 1.0), ("abort", 1.0), ("fork", 2.0), ("term", 1.0), ("kill", 1.0)] {
        assert!(
            (counts(record, name) / counts(record, "return") - times).abs() < 0.01,
            "{name}: {}",
            record["profile"]
        );
    }
}

#[test]
fn c_programs_that_never_exit_normally_still_give_their_counts() {
    let project = Project::empty().make();
    project.write("pgoforge.toml", WAYS_OUT);
    project.write(
        "main.c",
        r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int longest(int limit);
        int main(int argc, char **argv) {
            if (longest(20000) != 278) return 1;
            switch (argv[1][0]) {
            case '_': _exit(0);
            case 'a': abort();
            case 'f': if (fork() == 0) _exit(longest(20000 + argc) == 0); wait(NULL); break;
            case 's': fclose(fopen(argv[2], "w")); for (;;) pause();
            }
        }"#,
    );
    for compiler in ["clang", "gcc"] {
        assert_all_counted(&project.run(&format!("--set optimize.compiler={compiler}")).published());
    }
}

#[test]
fn rust_programs_that_never_exit_normally_still_give_their_counts() {
    let project = Project::empty().rust(r#"
        extern "C" { fn _exit(status: i32) -> !; fn fork() -> i32; fn wait(status: *mut i32) -> i32; }
        std::hint::black_box(found);
        match mode {
            "_exit" => unsafe { _exit(0) },
            "abort" => std::process::abort(),
            "fork" => unsafe { if fork() == 0 { _exit((work::longest() == 0).into()) } wait(std::ptr::null_mut()); },
            "serve" => { std::fs::write(std::env::args().nth(2).unwrap(), "").unwrap(); loop { std::thread::park() } }
            _ => {}
        }"#);
    project.write("pgoforge.toml", WAYS_OUT);
    assert_all_counted(&project.run("").published());
}
