//! Counts are saved however a process ends, or else missed aloud; and a broken training run goes on.

use std::process::Stdio;

use serde_json::Value;

use crate::fixture::*;

const ENDS: &str = include_str!("programs/ends.c");

/// Each workload's name, the rest of its table, and the units of work that it does.
type Ways<'a> = [(&'a str, &'a str, f64)];

const ENDINGS: &Ways<'_> = &[
    ("return", "", 1.0),
    ("execl", "", 2.0),
    ("execlp", "", 2.0),
    ("execle", "", 2.0),
    ("execvpe", "", 2.0),
    ("fexecve", "", 2.0),
    ("execveat", "", 2.0),
    ("failed-exec", "", 2.0),
    ("exit_group", "", 1.0),
    ("clearenv", "", 1.0),
    ("user", "", 1.0),
    ("root", "", 1.0),
    ("crash", "status = 139", 1.0),
    ("default-action", "status = 139", 1.0),
];

fn project(makefile: &str) -> Project {
    let project = Project::empty().c();
    project.write("main.c", ENDS);
    project.write("Makefile", makefile);
    // No other user can then reach the work folder by its path.
    project.sh("chmod 700 ..");
    project
}

fn plain() -> Project {
    project("app: main.c lib/work.c\n\t$(CC) -O2 -o $@ $^\n")
}

fn train_on(project: &Project, ways: &Ways<'_>, argument: &str) {
    let table = |(name, rest, _): &(&str, &str, f64)| {
        format!("[[train]]\nname = '{name}'\nrun = '{{bin}} {name} {argument}'\n{rest}\n")
    };
    project.append("pgoforge.toml", &ways.iter().map(table).collect::<String>());
}

fn counts(record: &Value, workload: &str) -> f64 {
    named(&record["profile"]["workloads"], workload)["counts"].as_f64().unwrap()
}

#[track_caller]
fn assert_units(record: &Value, ways: &Ways<'_>) {
    for (name, _, units) in ways {
        let found = counts(record, name) / counts(record, "return");
        assert!((found - units).abs() < 0.01, "{name}: {found}");
    }
    assert!(!record["notes"].to_string().contains("counts"), "{}", record["notes"]);
}

#[test]
fn counts_survive_exec_raw_exits_crashes_and_a_change_of_user_or_root() {
    let project = plain();
    let driver = "[[train]]\nname = 'driver'\nrun = \"sh -c 'env -i {bin} return; true'\"\n";
    project.write("pgoforge.toml", driver);
    train_on(&project, ENDINGS, "{scratch}");
    for compiler in ["gcc", "clang"] {
        let record = project.run(&format!("--set optimize.compiler={compiler}")).published();
        assert_units(&record, &[ENDINGS, &[("driver", "", 1.0)]].concat());
    }
}

#[test]
fn a_static_musl_program_saves_its_counts_too() {
    let project = project("app: main.c lib/work.c\n\t$(CC) -static -O2 -o $@ $^\n");
    let gcc = project.sh("command -v gcc");
    let project = project.with_env("CC", "musl-gcc").with_env("REALGCC", gcc);
    project.write("pgoforge.toml", "");
    train_on(&project, ENDINGS, "{scratch}");
    assert_units(&project.run("--set optimize.compiler=own").published(), ENDINGS);
}

#[test]
fn a_plugins_counts_are_saved_with_the_programs() {
    let project = project(
        "all: app plugin.so\n\
         app: main.c lib/work.c\n\t$(CC) -O2 -DPLUGIN -o $@ $^ -ldl\n\
         plugin.so: lib/work.c\n\t$(CC) -O2 -fPIC -shared -o $@ $^ -Wl,--version-script=exports\n\
         install:\n\tinstall -D app $(DESTDIR)/bin/app\n\tinstall -D plugin.so $(DESTDIR)/lib/plugin.so\n",
    );
    project.write("exports", "{ global: longest; local: *; };");
    project.write("pgoforge.toml", "[build]\nbin = 'bin/app'\ninstall = 'make install DESTDIR={prefix}'\n");
    let ways = [("return", "", 1.0), ("plugin-open", "", 2.0), ("plugin-closed", "status = 134", 2.0)];
    train_on(&project, &ways, "{tree}/lib/plugin.so");
    for compiler in ["gcc", "clang"] {
        assert_units(&project.run(&format!("--set optimize.compiler={compiler}")).published(), &ways);
    }
}

#[test]
fn some_lost_counts_give_a_note_and_most_fail_the_gate() {
    let project = plain();
    let run = |script: &str| {
        project.write("pgoforge.toml", &format!("[[train]]\nname = 'mixed'\nrun = \"sh -c '{script}'\"\n"));
        project.run("--set optimize.compiler=gcc")
    };
    let notes = |script| run(script).published()["notes"].to_string();
    assert!(
        notes("{bin} kill; {bin} return; {bin} return").contains("1 of 3 processes never wrote their counts")
    );
    assert!(notes("{bin} return; exec env -i {bin} return").contains("1 process(es) started with a cleared"));
    run("{bin} kill; {bin} kill; {bin} return")
        .fails_gate("training")
        .says("2 of 3 processes")
        .says("SIGTERM");
}

#[test]
fn training_goes_on_from_where_it_was_killed_and_counts_each_run_once() {
    let project = plain();
    (0..12).for_each(|number| project.write(&format!("in/{number:02}"), ""));
    // A training run has its counts saved by the time that it waits for the kill.
    project.script(
        "../run",
        r#""$1" return; [ "$LLVM_PROFILE_FILE$GCOV_PREFIX" != /dev/null ] || exit 0
        echo >>../runs; sleep 0.1
        case $2 in *09) if rm ../wait; then touch ../waiting; sleep 100; fi;; esac"#,
    );
    project.write("pgoforge.toml", "[[train]]\nname = 'all'\nrun = '../run {bin} {input}'\ninputs = ['in/*']\nserial = true\n[[bench]]\nname = 'b'\nrun = '{bin} return'\n");
    for (compiler, signal) in [("gcc", "KILL"), ("clang", "TERM")] {
        let args = format!("--set optimize.compiler={compiler}");
        let whole = project.run(&format!("{args} --work-dir ../whole")).published();
        project.sh("rm -f ../waiting; touch ../wait");
        let mut broken =
            project.quick("run", &args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until(|| project.path("../waiting").exists());
        project.sh(&format!("kill -{signal} {}", broken.id()));
        broken.wait().unwrap();
        project.write("../runs", "");
        assert_eq!(counts(&project.run(&args).published(), "all"), counts(&whole, "all"));
        // A busy machine puts checkpoints further apart.
        assert!((3..9).contains(&project.read("../runs").len()), "{:?}", project.read("../runs"));
    }
}
