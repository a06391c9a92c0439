//! Signals, rival runs and broken builds.

use std::process::{Child, Stdio};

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
