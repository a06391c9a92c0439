//! What keeps a variant from being published.

use crate::fixture::*;

/// Builds differ here as they would after a miscompile.
const WRONG: &str = "--set optimize.lto=off --set optimize.flags=--cfg=wrong";

#[test]
fn any_difference_in_behaviour_is_shown_and_nothing_is_published() {
    let body = r#"if cfg!(wrong) && std::env::var("LLVM_PROFILE_FILE").unwrap() == "/dev/null" { match mode {
        "stdout" => println!("surprise"), "stderr" => eprintln!("surprise"), "status" => std::process::exit(9),
        _ => std::fs::write(format!("{}/extra", std::env::args().nth(2).unwrap()), "").unwrap(),
    } }"#;
    let project = Project::empty().rust(body);
    let cases = [
        ("stdout", "optimized: line 1: surprise"),
        ("stderr", "standard error differs"),
        ("status", "status 9"),
        ("file", "{out}/extra differs"),
    ];
    for (mode, shown) in cases {
        project
            .run(&format!("--train '{{bin}} {mode} {{out}}' {WRONG}"))
            .fails_gate("output")
            .says(shown)
            .says("failed/report.html");
        assert!(!project.path("dist/bin").exists());
    }
}

#[test]
fn a_variants_own_paths_are_made_equal() {
    let project =
        Project::empty().rust(r#"println!("{:?} {:?}", std::env::current_exe(), std::env::args())"#);
    project.run("--train '{bin} {out} {tree}/share' --set optimize.lto=off").published();
}

#[test]
fn unsteady_output_is_named_and_can_be_ignored_or_checked_another_way() {
    let project =
        Project::empty().rust(r#"if mode == "pid" { println!("{} is its id", std::process::id()) }"#);
    let with = |more: &str| {
        project.write(
            "pgoforge.toml",
            &format!("[optimize]\nlto = 'off'\n[[train]]\nrun = '{{bin}} pid'\n{more}\n"),
        );
        project.run("")
    };
    let refused =
        with("").fails_gate("output").says("differs from itself").says("no output could be checked");
    assert!(!refused.stderr().contains("build instrumented"));
    with("[[bench]]\nrun = '{bin}'").fails_gate("output").says("standard output was not compared");
    for remedy in
        ["ignore = ['\\d+ is']", "check = 'status'", "check-command = 'grep -q longest=278 {stdout}'"]
    {
        assert_eq!(with(remedy).published()["notes"], serde_json::json!([]));
    }
    with("check-command = 'grep -q absent {stdout}'").exits(3).says("grep -q absent");
}

#[test]
fn a_figure_that_varies_is_left_out_and_the_rest_of_its_line_is_still_compared() {
    let body = r#"println!("sum={} in {} ms", 7 + u8::from(cfg!(wrong)), std::process::id())"#;
    let project = Project::empty().rust(body);
    project.run(&format!("--train {{bin}} {WRONG}")).fails_gate("output").says("sum=8");
    project.run("--train {bin} --set optimize.lto=off").says("the figures after `in` differ").published();
    project.pgoforge("package --out dist").exits(0);
}

#[test]
fn a_varying_figure_in_one_stream_excuses_its_other_times_and_nothing_in_another() {
    let body = r#"let own = u8::from(cfg!(wrong));
        eprintln!("built in {} ms, linked after {own} ms", std::process::id());
        if mode == "loop" { println!("for i in {own}..9") }"#;
    let project = Project::empty().rust(body);
    project.run(&format!("--train {{bin}} {WRONG}")).published();
    project.run(&format!("--train '{{bin}} loop' {WRONG}")).fails_gate("output").says("for i in 1..9");
}

#[test]
fn a_file_named_by_an_output_flag_is_compared_and_a_silent_workload_is_not_passed_off_as_compared() {
    let body = r#"if mode == "-o" && !cfg!(lazy) { std::fs::write("../made", format!("code {}", cfg!(wrong))).unwrap() } if found > 0 { return }"#;
    let project = Project::empty().rust(body);
    project
        .run(&format!("--train '{{bin}} -o ../made' {WRONG}"))
        .fails_gate("output")
        .says("code true")
        .says("code false");
    project
        .run("--train '{bin} -o ../made' --set optimize.flags=--cfg=lazy")
        .fails_gate("output")
        .says("missing");
    let record = project.run(&format!("--train {{bin}} {WRONG}")).published();
    assert!(named(&record["gates"], "output").to_string().contains("1 of them by the exit status alone"));
}

#[test]
fn files_that_a_workload_writes_unasked_are_found_and_compared_and_a_cache_is_not() {
    let body = r#"let code = format!("code {} for {mode}", cfg!(wrong));
        let file = match mode { "here" | "there" => "a.out".into(), "cache" => format!("cached-{}", cfg!(wrong)), "deep" => "../made/deep/x".into(), input => format!("{input}c") };
        if mode != "cache" || std::fs::metadata(&file).is_err() { std::fs::write(file, code).unwrap() }
        if found > 0 { return }"#;
    let project = Project::empty().rust(body);
    ["a.py", "b.py", "../made/deep/x"]
        .iter()
        .for_each(|name| project.write(&format!("../inputs/{name}"), ""));
    // From a folder of its own, so that what it writes is no change to the source.
    let run = |workloads: &str, more: &str| {
        project.write(
            "../recipe/pgoforge.toml",
            &format!("[source]\npath = '{}'\n{workloads}", project.root.display()),
        );
        project.run(&format!("../recipe {more}"))
    };
    let both = "[[train]]\nrun = '{bin} here'\n[[train]]\nrun = '{bin} there'";
    run(both, WRONG).fails_gate("output").says("the file `a.out` differs").says("code true for there");
    let record = run(both, "--set optimize.lto=off").published();
    assert!(
        !record["notes"].to_string().contains("a.out")
            && !record["gates"].to_string().contains("status alone")
    );
    project.pgoforge("package ../recipe --out dist").exits(0);
    run("[[train]]\nrun = '{bin} {input}'\ninputs = '../inputs/*.py'", WRONG)
        .fails_gate("output")
        .says(".pyc` differs");
    run("[[train]]\nrun = '{bin} deep ../made'", WRONG).fails_gate("output").says("made/deep/x` differs");
    run("[[train]]\nrun = '{bin} cache'", WRONG).published();
}

#[test]
fn what_a_workload_adds_to_the_source_is_no_change_to_it_and_its_log_is_no_output() {
    let project = Project::empty().make();
    project.script("../compile", "$1 > src/cache/main.out; echo compiled $$ >> compile.log");
    project.write("src/cache/.keep", "");
    project.write("src/main.src", "");
    project.write("pgoforge.toml", "[[train]]\nrun = '../compile {bin} {input}'\ninputs = 'src/*.src'");
    let record = project.run("").published();
    assert!(!record["notes"].to_string().contains("compile.log"));
    assert!(!named(&record["gates"], "output").to_string().contains("status alone"));
    project.pgoforge("package --out dist").exits(0);
    assert!(builds(&project.run("").published()).is_empty());
    project.write("pgoforge.toml", "[[train]]\nrun = '{bin}'");
    let source = |record: serde_json::Value| record["subject"]["source_digest"].clone();
    assert_ne!(source(project.run("").published()), source(record));
}

#[test]
fn a_workload_that_never_runs_the_program_fails() {
    let project = Project::empty().rust("");
    project
        .run("--train {bin} --train 'echo hello' --set optimize.lto=off")
        .fails_gate("training")
        .says("`echo hello` left no counts");
}

#[test]
fn a_profile_that_the_compiler_ignores_is_found_out() {
    let project = Project::empty().rust("");
    project.script("../drop-profile", "for arg; do shift; case $arg in -Cprofile-use=*) ;; *) set -- \"$@\" \"$arg\";; esac; done; exec \"$@\"");
    let wrapper = project.root.with_file_name("drop-profile");
    let failed = project
        .with_env("RUSTC_WRAPPER", wrapper.display())
        .run("--train {bin} --set optimize.lto=off")
        .fails_gate("profile");
    assert_eq!(failed.says("work::chain").record()["profile"]["applied"], 0.0);
}

#[test]
fn slowdown_speedup_size_and_memory_can_each_stop_a_result() {
    let body = "if cfg!(wrong) { std::hint::black_box(vec![1u8; 64 << 20]); std::thread::sleep(std::time::Duration::from_millis(300)) }";
    let project = Project::empty().rust(body);
    let gated = |gate: &str| project.run(&format!("--train {{bin}} {WRONG} --set gate.{gate}"));
    assert_eq!(gated("max-slowdown=3%").fails_gate("slowdown").record()["verdict"], "slower");
    gated("min-speedup=1.1x").fails_gate("speedup");
    gated("max-size=1KiB").fails_gate("size");
    gated("max-memory-growth=16MiB").fails_gate("memory");
    let summary = gated("max-size=1GiB").exits(0).stderr();
    assert!(summary.contains("Slower: ") && summary.contains("comes from training input"), "{summary}");
}

#[test]
fn a_less_hardened_binary_is_not_published_unless_the_recipe_asks_for_it() {
    let project = Project::empty().rust("");
    let run = |setting: &str| {
        project.run(&format!("--train {{bin}} --set optimize.lto=off --set optimize.{setting}"))
    };
    run("flags=-Clink-arg=-Wl,-z,execstack,-z,norelro")
        .fails_gate("hardening")
        .says("executable stack")
        .says("less RELRO");
    run("flags=-Clink-arg=-Wl,--no-as-needed,-lresolv").fails_gate("hardening").says("needs libresolv");
    run("flags=-Crelocation-model=static").fails_gate("hardening").says("not position-independent");
    run("pie=false --set optimize.panic-abort=true").published();
    assert!(project.sh("readelf -h dist/bin/app").contains("EXEC"));
    run("packed-relocations=true").published();
    assert!(project.sh("readelf -d dist/bin/app").contains("RELR"));
    run("static-libc=true --set optimize.allocator=mimalloc").published();
    assert!(!project.sh("readelf -d dist/bin/app").contains("NEEDED"));
}

#[test]
fn an_existing_binary_can_be_the_generic_build() {
    let project = Project::empty().rust("");
    project.sh("cargo build --release --quiet");
    let record = project
        .run("--train {bin} --set optimize.lto=off --set build.generic=target/release/app")
        .published();
    let mut built = builds(&record);
    built.sort();
    assert_eq!(built, ["control", "instrumented", "optimized"]);
}
