//! Finished work is never done twice: after a kill, after an edit, or on another machine.

use std::process::Stdio;

use crate::fixture::*;

const ARGS: &str = "--train {bin}";

/// `main.c` is compiled before `work.c`.
fn project() -> Project {
    let project = Project::empty().make().watched();
    project.append("Makefile", ".NOTPARALLEL:\ninstall: app\n\tinstall -D app $(DESTDIR)/bin/app\n");
    project
}

#[test]
fn a_build_that_is_killed_goes_on_from_the_file_that_it_had_reached() {
    for signal in ["TERM", "KILL"] {
        let project = project();
        project.write("../hold-work.c", "");
        let mut run = project.quick("run", ARGS).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until(|| project.path("../held").exists());
        project.sh(&format!("kill -{signal} {}", run.id()));
        run.wait().unwrap();
        assert_eq!(project.compiled(), "main.c");

        let rerun = project.quick("run", ARGS).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        project.sh("rm ../held");
        wait_until(|| project.path("../held").exists());
        project.sh("rm ../hold-work.c");
        Finished(rerun.wait_with_output().unwrap()).published();
        assert_eq!(project.compiled().matches("main.c").count(), 2, "{signal}");
    }
}

#[test]
fn a_time_limit_ends_a_run_with_a_status_of_its_own_and_keeps_its_work() {
    let project = project();
    project.write("../hold-work.c", "");
    let mut seconds = 1;
    while !project.path("../held").exists() {
        project.run(&format!("{ARGS} --time-limit {seconds}s")).exits(4).says("time limit");
        seconds *= 2;
    }
    project.sh("rm ../hold-work.c ../compiled");
    project.run(ARGS).published();
    assert_eq!(project.compiled(), "main.c main.c work.c work.c work.c");
}

#[test]
fn an_edit_compiles_only_its_file_and_a_change_that_no_compiler_sees_compiles_nothing() {
    let project = project();
    // glibc's headers have a `__TIMESIZE`, which is no use of the build's time.
    project.append("lib/work.c", "#include <stdio.h>\n");
    project.run(ARGS).published();
    assert_eq!(project.compiled(), "main.c main.c main.c work.c work.c work.c");
    project.write(".github/workflows/ci.yml", "on: push");
    let install = "--set 'build.install=make install DESTDIR={prefix}'";
    for more in ["", "--bin app", "--set gate.max-size=1GiB", install] {
        project.run(&format!("{ARGS} {more}")).published();
        assert_eq!(project.compiled(), "", "{more}");
    }
    project.write("main.c", &C_MAIN.replace("9000", "9001"));
    project.run(ARGS).published();
    assert_eq!(project.compiled(), "main.c main.c main.c");
}

#[test]
fn a_work_folder_that_is_restored_elsewhere_with_fewer_cores_has_nothing_to_do() {
    let mut project = project();
    project.run(ARGS).published();
    let first = project.sh("cksum dist/bin/app; mkdir ../runner; cp -r . ../runner/checkout; mv ../runner/checkout ../moved; rm -r .pgoforge");
    project.compiled();
    project.root.set_file_name("moved");
    let run = project.quick("run", ARGS);
    let mut on_one_core = std::process::Command::new("taskset");
    on_one_core
        .args(["-c", &project.sh("taskset -pc $$ | sed 's/.*: //; s/[-,].*//'")])
        .arg(run.get_program())
        .args(run.get_args());
    on_one_core
        .envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(&project.root);
    let record = Finished(on_one_core.output().unwrap()).published();
    assert_eq!((builds(&record), project.compiled()), (vec![], String::new()));
    assert_eq!(project.sh("cksum dist/bin/app"), first);
}

#[test]
fn the_work_folder_keeps_within_its_size() {
    let project = project();
    project.run(&format!("{ARGS} --set cache.size=100KiB")).published();
    let used: u32 = project.sh("du -sk .pgoforge/store/steps | cut -f1").parse().unwrap();
    assert!(used < 150, "{used} KiB");
    project.run(ARGS).published();
}
