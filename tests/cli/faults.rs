//! Signals, rival runs and broken builds.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::fixture::*;

/// A project whose build, while `../hold` exists, writes its process id to `../held` and waits.
fn holdable() -> Project {
    let project = Project::empty().rust("");
    let up = project.root.parent().unwrap().display();
    project.write(
        "build.rs",
        &format!(
            r#"fn main() {{
        while std::path::Path::new("{up}/hold").exists() {{
            std::fs::write("{up}/held.new", std::process::id().to_string()).unwrap();
            std::fs::rename("{up}/held.new", "{up}/held").unwrap();
            std::thread::sleep(std::time::Duration::from_millis(20));
        }}
    }}"#
        ),
    );
    project
}

const ARGS: &str = "--train {bin} --set optimize.lto=off";

fn start(project: &Project, log: &str) -> Child {
    let log = std::fs::File::create(project.root.with_file_name(log)).unwrap();
    project.quick("run", ARGS).stdout(Stdio::null()).stderr(log).spawn().unwrap()
}

#[test]
fn a_signal_ends_every_child_and_leaves_the_earlier_result_whole() {
    let project = holdable();
    project.run(ARGS).published();
    let published = project.sh("cksum dist/bin/app dist/*.*");
    project.append("src/main.rs", "// changed");
    for signal in ["INT", "TERM"] {
        project.sh("rm -f ../held; touch ../hold");
        let mut run = start(&project, "log");
        wait_until(|| project.path("../held").exists());
        project.sh(&format!("kill -{signal} {}", run.id()));
        assert_eq!(run.wait().unwrap().code(), Some(130));
        wait_until(|| !is_alive(&project.read("../held")));
        assert_eq!(project.sh("cksum dist/bin/app dist/*.*"), published);
    }
    project.sh("rm ../hold");
    project.run(ARGS).published();
}

#[test]
fn a_second_run_waits_and_says_who_holds_the_lock() {
    let project = holdable();
    project.sh("touch ../hold");
    let mut first = start(&project, "first");
    wait_until(|| project.path("../held").exists());
    let mut second = start(&project, "second");
    wait_until(|| project.read("../second").contains(&format!("waiting for process {}", first.id())));
    project.sh("rm ../hold");
    assert!(first.wait().unwrap().success() && second.wait().unwrap().success());
    assert!(!project.read("../second").contains("build generic"));
}

#[test]
fn a_failed_build_gives_its_command_status_last_lines_and_log() {
    let project = Project::empty().rust("let broken: u8 = \"text\"");
    project
        .run(ARGS)
        .exits(3)
        .says("generic build failed")
        .says("status 101")
        .says("cargo build")
        .says("mismatched types")
        .says("build-generic.log");
}

#[test]
fn the_next_run_ends_what_a_killed_one_left_at_work() {
    let project = holdable();
    project.sh("touch ../hold");
    let mut killed = start(&project, "first");
    wait_until(|| project.path("../held").exists());
    let orphan = project.read("../held");
    // A run in a copy of a live work folder has no claim on the first one's processes.
    project.sh("cp -a target/pgoforge ../copy");
    project.pgoforge("clean --work-dir ../copy").exits(0);
    killed.kill().and_then(|()| killed.wait()).unwrap();
    assert!(is_alive(&orphan));
    let mut next = start(&project, "second");
    wait_until(|| !is_alive(&orphan));
    project.sh("rm ../hold");
    assert!(next.wait().unwrap().success());
}

#[test]
fn a_tool_that_hangs_crashes_or_writes_nothing_is_named() {
    let project = Project::empty().rust("");
    let faults = [
        ("exec sleep 600", "hung: it neither worked nor printed"),
        ("kill -SEGV $$", "was ended by SIGSEGV"),
        ("exit 0", "did not write"),
    ];
    project.run(ARGS).published();
    let real = rust_profdata();
    // rustc's own folder is searched first, so the project gets a rustc whose folder is ours.
    let rustc = project.sh("command -v rustc");
    project.script(
        "../tools/rustc",
        &format!("[ \"$1\" = --print=sysroot ] && echo /nowhere || exec {rustc} \"$@\""),
    );
    let path =
        format!("{}:{}", project.root.with_file_name("tools").display(), project.path_without(&["profdata"]));
    let project = project
        .with_env("PATH", path)
        .with_env("XDG_DATA_HOME", "/nowhere")
        .with_env("PGOFORGE_PATIENCE", "8s");
    for (fault, message) in faults {
        project.script(
            "../tools/llvm-profdata",
            &format!("case \"$*\" in *weighted-input*) {fault};; esac; exec {real} \"$@\""),
        );
        project.run(ARGS).exits(3).says(message).says("llvm-profdata merge");
    }
    assert_eq!(project.sh("dist/bin/app"), ANSWER);
}

#[test]
fn sigkill_amid_the_renames_of_a_large_tree_leaves_one_whole_result() {
    let project = Project::empty().make();
    project.append(
        "Makefile",
        "install: app\n\tinstall -D app $(DESTDIR)/bin/app\n\tmkdir $(DESTDIR)/share\n\
         \tyes $$(cat edition) | head -3000 | split -l 1 -a 3 - $(DESTDIR)/share/\n",
    );
    let args = "--train {bin} --set 'build.install=make install DESTDIR={prefix}'";
    project.write("edition", "first");
    project.run(args).published();
    project.write("edition", "second");
    let mut run = project.quick("run", args);
    let mut run = run.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    // The report is away for as long as the renames take.
    while project.path("dist/report.json").exists() && run.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(200));
    }
    let _ = killpg(Pid::from_raw(run.id() as i32), Signal::SIGKILL);
    run.wait().unwrap();
    wait_until(|| project.path("dist/report.json").exists());
    assert_eq!(project.sh("cat dist/share/* | uniq -c").trim(), "3000 second");
    project.pgoforge("package --out dist").exits(0);
}

#[test]
fn a_result_that_the_out_folder_refuses_stays_out_of_the_history() {
    let project = Project::empty().make();
    project.append(
        "Makefile",
        "install: app\n\tinstall -D app $(DESTDIR)/bin/app\n\techo ours > $(DESTDIR)/notes\n",
    );
    project.write("dist/notes", "mine");
    let args =
        "--train {bin} --set 'build.install=make install DESTDIR={prefix}' --set history.path=../history";
    project.run(args).exits(2).says("did not make");
    assert_eq!(project.sh("find ../history -name '*.json' | wc -l"), "0");
    assert_eq!(project.read("dist/notes"), "mine");
    project.sh("rm dist/notes");
    project.run(args).published();
    assert_eq!(project.sh("find ../history -name '*.json' | wc -l"), "1");
}

#[test]
fn a_full_disk_ends_the_run_instead_of_costing_it_a_factor() {
    let project = Project::empty().make().with_own_cache();
    project.script("../tools/nice", "echo 'cc: No space left on device' >&2; exit 1");
    let path =
        format!("{}:{}", project.root.with_file_name("tools").display(), std::env::var("PATH").unwrap());
    let project = project.with_env("PATH", path);
    project.run("--train {bin} --set optimize.allocator=auto").exits(3).says("the disk is full");
    assert!(!project.path("dist/bin").exists());
}

#[test]
fn the_temporary_work_and_out_folders_may_be_on_different_file_systems() {
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    let out = elsewhere.path().join("out");
    let project = Project::empty().make().with_env("TMPDIR", elsewhere.path().display());
    project.run(&format!("--train {{bin}} --out {}", out.display())).published();
    project.pgoforge(&format!("package --out {}", out.display())).exits(0);
}

#[test]
fn a_damaged_raw_profile_is_reported_and_a_workload_with_no_other_fails() {
    let project = Project::empty().make();
    let folder = "\"$(dirname \"$LLVM_PROFILE_FILE\")\"";
    project.script("spoil", &format!("$1; [ \"$LLVM_PROFILE_FILE\" = /dev/null ] || for file in $2 {folder}/$3; do echo junk > $file; done"));
    let args =
        |pattern: &str| format!("--train \"./spoil {{bin}} '' '{pattern}'\" --set optimize.compiler=clang");
    project.run(&args("bad.profraw")).says("lost 1 damaged raw profile").published();
    project.run(&args("*")).fails_gate("training");
}

#[test]
fn a_workload_that_floods_reads_or_leaves_a_daemon_does_no_harm() {
    let project = Project::empty();
    project.script("reads", "cat");
    project.script("forks", "setsid sleep 600 </dev/null >/dev/null 2>&1 & echo $! >> pids");
    let compare = |program: &str| {
        Finished(project.quick("compare", &format!("{program} {program} --bench {{bin}}")).output().unwrap())
    };
    compare("./reads").exits(0);
    compare("./forks").exits(0);
    wait_until(|| !project.read("pids").lines().any(is_alive));
    compare("yes").exits(3).says("printed more than 1.0 GiB");
    assert!(project.sh("du -sm .pgoforge | cut -f1").parse::<u32>().unwrap() < 40);
}

#[test]
fn secrets_reach_no_log_record_bundle_or_archive() {
    let project = Project::empty().make().with_env("DEPLOY_TOKEN", "hunter2-inherited");
    project.append("Makefile", "$(info $(DEPLOY_TOKEN) $(API_KEY) https://me:hunter2-url@example.org/)\n");
    let args = "--train {bin} --set build.env.API_KEY=hunter2-given --set history.path=../history";
    project.run(args).published();
    project.pgoforge("package --out dist").exits(0);
    project.script("../tells", "echo $DEPLOY_TOKEN $API_KEY; exit 1");
    let failed = project.run(&format!("{args} --bench ../tells")).exits(3).says("$DEPLOY_TOKEN");
    assert!(!failed.stderr().contains("hunter2"));
    assert!(project.read(".pgoforge/store/logs/build-generic.log").contains("example.org"));
    let all = "find dist ../history .pgoforge/store/logs .pgoforge/store/failed -type f";
    assert_eq!(project.sh(&format!("{all} | xargs zcat -f | grep -ac hunter2 || true")), "0");
}

#[test]
fn out_and_work_folders_among_the_users_files_cost_none_of_them() {
    let project = Project::empty().make();
    let own = ["bin/tool", "lib/keep.txt", "store.txt", "dist/notes", "compare/mine", ".gitignore"];
    own.iter().for_each(|name| project.write(&format!("../home/{name}"), "mine"));
    let project = project.with_env("HOME", "../home");
    let folders = "--out ../home --work-dir ../home";
    project.run(&format!("--train {{bin}} {folders}")).published();
    for command in [
        "package",
        "compare true true --bench {bin} --set measure.time=1ms --set gate.max-slowdown=9000%",
        "clean",
    ] {
        project.pgoforge(&format!("{command} {folders}")).exits(0);
    }
    let mut left: Vec<_> = own.iter().map(|name| format!("./{name}")).collect();
    left.sort();
    assert_eq!(project.sh("cd ../home; grep -rl mine . | LC_ALL=C sort"), left.join("\n"));
    assert_eq!(project.sh("find ../home -type f | wc -l"), own.len().to_string());
}
