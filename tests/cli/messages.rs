//! Snapshots of what users read. `INSTA_UPDATE=always` writes them anew.

use crate::fixture::*;

/// What a command says besides its progress, without what differs from run to run.
fn said(project: &Project, finished: &Finished) -> String {
    let root = project.root.display().to_string();
    let text = (finished.stderr() + &finished.stdout()).replace(&root, "PROJECT");
    let replaced = [
        (r"(?m)^ +(start|reused|[\d.]+ m?s)  .*\n", ""),
        (r"[\d.]+ [KM]iB", "SIZE"),
        (r"gcc \d+", "gcc N"),
        (r"-j\d+", "-jN"),
    ];
    replaced
        .iter()
        .fold(text, |text, (pattern, by)| regex::Regex::new(pattern).unwrap().replace_all(&text, *by).into())
}

fn clocked() -> Project {
    let project = Project::empty().make();
    project.script("clock", "\"$@\"; if grep -qa mimalloc \"$1\"; then echo ms=50; else echo ms=100; fi");
    project.write(
        "pgoforge.toml",
        "[[train]]\nrun = './clock {bin}'\ntime = 'ms=(?<ms>.*)'\n\
         [[bench]]\nname = 'less'\nrun = './clock {bin} less'\ntime = 'ms=(?<ms>.*)'\n\
         [optimize]\nbolt = 'off'\n[measure]\ntime = '50ms'\nrace-time = '50ms'\n",
    );
    project
}

#[test]
fn the_summary_of_a_run() {
    let project = clocked();
    insta::assert_snapshot!(said(&project, &project.pgoforge("run").exits(0)));
}

#[test]
fn a_failed_gate() {
    let project = clocked();
    let failed = project.pgoforge("run --set optimize.flags=-Wl,-rpath,/opt").exits(1);
    insta::assert_snapshot!(said(&project, &failed));
}

#[test]
fn a_failed_build() {
    let project = clocked();
    project.write("Makefile", "app:\n\t@echo no such luck; exit 7\n");
    let failed = project.pgoforge("run").exits(3);
    insta::assert_snapshot!(said(&project, &failed));
}

#[test]
fn mistakes_in_a_recipe() {
    let project = clocked();
    let settings =
        ["optimize.alocator=system", "cache.size=much", "gate.waive=export", "build.features=fast"];
    let each =
        settings.map(|setting| said(&project, &project.pgoforge(&format!("run --set {setting}")).exits(2)));
    insta::assert_snapshot!(each.concat());
}
