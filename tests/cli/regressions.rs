//! Compiled programs, modes, the history and `bisect`. Each subject prints its own time, so no outcome hangs on load.

use crate::fixture::*;

const TIMED: &str =
    "[measure]\ntime = '20ms'\n[[bench]]\nname = 'work'\nrun = '{bin}'\ntime = 'ms=(?<ms>.*)'\n";

/// A project whose program takes `ms`, by its own account.
fn taking(project: &Project, ms: &str) {
    project.write("main.c", &C_MAIN.replace("return 0;", &format!("printf(\"ms=%d\\n\", {ms}); return 0;")));
}

fn bisect(times: &[u32]) -> Finished {
    let project = Project::empty();
    project.write("pgoforge.toml", TIMED);
    let names: Vec<_> = (0..times.len()).map(|index| format!("./v{index}")).collect();
    names
        .iter()
        .zip(times)
        .for_each(|(name, ms)| project.script(name, &format!("[ {ms} != 0 ] && echo ms={ms}")));
    project.pgoforge(&format!("bisect {} --recipe . --json", names.join(" "))).exits(0)
}

#[test]
fn bisect_blames_a_step_and_nothing_else() {
    let record = bisect(&[100, 100, 101, 0, 100, 112, 112, 113]).record();
    assert_eq!(
        (&record["first_slow"], &record["bisection"]["skipped"][0][0]),
        (&"./v5".into(), &"./v3".into())
    );
    let record = bisect(&[100, 50, 50]).says("first fast build is ./v1").record();
    assert!(record["first_slow"].is_null());
    assert!(bisect(&[100, 150, 101]).says("not shown to differ").record()["first_slow"].is_null());
    assert!(bisect(&[100, 103, 106, 109, 112, 115]).says("gradual").record()["first_slow"].is_null());
    assert_eq!(bisect(&[0, 100, 120, 0]).record()["first_slow"], "./v2");
    bisect(&[100, 0, 120]).says("./v1 could not be tried");
}

#[test]
fn bisect_builds_commits_and_skips_one_that_does_not_build() {
    let project = Project::empty().make();
    project.write("pgoforge.toml", TIMED);
    project.sh("git init -q");
    let commit = |index: usize| {
        taking(&project, ["100", "not C", "112"][usize::from(index == 5) + 2 * usize::from(index >= 8)]);
        project.write("notes", &index.to_string());
        project.sh(&format!("git add . && git -c user.name=t -c user.email=t@example.org commit -qm 'change {index}'; git rev-parse HEAD"))
    };
    let commits: Vec<_> = (0..12).map(commit).collect();
    let search = || project.pgoforge("bisect --git HEAD~11..HEAD --json").exits(0);
    let record = search().says("change 8").says("changed: main.c").record();
    assert_eq!(
        (&record["first_slow"], &record["bisection"]["skipped"][0][0]),
        (&commits[8].clone().into(), &commits[5].clone().into())
    );
    assert_eq!(builds(&search().record()).len(), 1, "only the broken commit is tried again");
    assert_eq!(project.sh("git status --short"), "");
    project.pgoforge("bisect --git nowhere..HEAD").exits(2).says("could not list the commits");
}

const COMPILES: &str = r#"
[measure]
time = "20ms"

[[bench]]
name = "compile"
run = "{bin} {mode} {out}/program"
modes = { safe = "safe", fast = "fast" }

[[bench.program]]
name = "loop"
run = "{out}/program"
expect = "^sum="
time = 'ms=(?<ms>\d+)'

[[gate.modes]]
mode = "fast"
not-slower-than = "safe"
"#;

#[test]
fn the_code_that_a_compiler_emits_is_checked_and_timed_in_each_mode() {
    let project = Project::empty();
    project.write("pgoforge.toml", COMPILES);
    for (name, fast, printed) in
        [("good", 30, "sum=1"), ("inverted", 130, "sum=1"), ("wrong", 30, "sum=2"), ("mute", 30, "")]
    {
        let emit = format!(
            "printf '#!/bin/sh\\necho {printed}; echo ms=%s' $([ $1 = fast ] && echo {fast} || echo 33) > $2; chmod +x $2"
        );
        project.script(name, &emit);
    }
    project.pgoforge("check ./good").exits(0);
    project.pgoforge("check ./inverted --json").fails_gate("modes").says("runs `loop (fast)` at 0.254x");
    project.pgoforge("check ./mute").exits(3).says("did not print what `expect` asks for");
    let compare = |args: &str| project.pgoforge(&format!("compare {args} --recipe . --json"));
    // Two installs may differ in anything but their launcher.
    project.sh("mkdir a b; cp good a/real; cp inverted b/real");
    ["a/cc", "b/cc"].iter().for_each(|launcher| project.script(launcher, "exec \"${0%/*}/real\" \"$@\""));
    compare("a/cc b/cc --workload loop").fails_gate("slowdown");
    project.sh("cp good b/real");
    compare("a/cc b/cc --workload loop").exits(0);
    compare("./good ./wrong").fails_gate("output").says("sum=2");
    compare("./good ./inverted --workload loop").fails_gate("slowdown");
    let record = compare("./inverted ./good --set gate.max-slowdown=9000%").exits(0).record();
    let comparison = &record["benchmark"]["comparisons"][0];
    let program = named(&comparison["programs"], "loop (fast)");
    assert!(
        program["speedup"]["low"].as_f64().unwrap() > 4.3
            && program["candidate"]["size"].as_u64().unwrap() > 20
    );
    assert_eq!(comparison["workloads"].as_array().unwrap().len(), 2);
    let found = project
        .pgoforge("bisect ./inverted ./inverted ./good ./good --recipe . --workload loop --json")
        .exits(0)
        .record();
    assert_eq!(found["first_fast"], "./good");
    project
        .pgoforge("check ./good --set gate.modes.0.mode=quick")
        .exits(2)
        .says("no held-out workload has a mode `quick`");
}

#[test]
fn an_optimized_compiler_must_not_emit_slower_code() {
    let project = Project::empty().make();
    let emit = r#"FILE *out = fopen(argv[argc - 1], "w"); fprintf(out, "echo sum=1; echo ms=%d", SLOW); return fclose(out);"#;
    project.write(
        "main.c",
        &C_MAIN
            .replace("return 0;", emit)
            .replace("int main", "#ifndef SLOW\n#define SLOW 10\n#endif\nint main"),
    );
    let recipe = COMPILES
        .replace("run = \"{out}", "run = \"sh {out}")
        .replace("modes = {", "check = 'status'\nmodes = {");
    project.write("pgoforge.toml", &format!("{recipe}\n[[train]]\nrun = '{{bin}} {{scratch}}/a'"));
    let record = project.run("").published();
    assert_eq!(
        (
            record["benchmark"]["comparisons"][0]["programs"].as_array().unwrap().len(),
            &named(&record["gates"], "modes")["passed"]
        ),
        (2, &true.into())
    );
    project
        .run("--set optimize.flags=-DSLOW=90000 --set optimize.compiler=clang")
        .fails_gate("slowdown")
        .says("`loop (safe)`");
}

#[test]
fn the_kernels_give_the_same_results_in_every_language() {
    let project = Project::empty();
    for (recipe, compiler) in [("c", "gcc".into()), ("zig", zig()), ("crystal", "crystal".into())] {
        let args = format!("{compiler} --builtin kernels-{recipe} --set gate.modes.0.margin=9000%");
        let record = Finished(project.quick("check", &args).output().unwrap()).exits(0).record();
        assert_eq!(record["modes"][0]["comparisons"][0]["workloads"].as_array().unwrap().len(), 6);
    }
}

#[test]
fn the_history_keeps_releases_to_gate_against_restore_bisect_and_prune() {
    let project = Project::empty().make();
    project.write(
        "pgoforge.toml",
        &format!("{TIMED}[[train]]\nrun = '{{bin}} 1'\n[history]\npath = 'history'\n"),
    );
    let release = |name: &str, ms: &str, args: &str| {
        taking(&project, ms);
        project.run(&format!(
            "--set history.name={name} --set optimize.compiler=clang --set gate.max-slowdown=3% {args}"
        ))
    };
    release("one", "100", "--set gate.against=last").says("no earlier release").published();
    release("two", "99", "--set gate.against=last").says("Against release one").published();
    release("three", "120", "--set gate.against=last").fails_gate("regression").says("speed of release two");
    release("three", "120", "--set gate.against=zero").exits(2).says("no release `zero`");
    assert_eq!(release("three", "120", "").published()["trend"].as_array().unwrap().len(), 3);
    assert!(builds(&release("three", "120", "").published()).is_empty());
    assert!(project.read("dist/report.html").contains("Speedup by release"));

    let names = || {
        let listing = project.pgoforge("history list --json").exits(0).record();
        listing["releases"]
            .as_array()
            .unwrap()
            .iter()
            .map(|release| release["name"].as_str().unwrap().to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(names(), ["one", "two", "three"]);
    assert_eq!(
        project.pgoforge("bisect --history --json").exits(0).says("source digest").record()["first_slow"],
        "three"
    );
    project.pgoforge("history show two").exits(0).says("Against release one");
    project.pgoforge("history restore one ../old").exits(0);
    assert!(project.sh("../old/bin/app").ends_with("ms=100"));

    let objects = || project.sh("ls history/objects | wc -l").parse::<u32>().unwrap();
    let before = objects();
    project.write("history/entries/0-newer.json", "{\"format\": 2}");
    project.write("history/entries/1-cut.json", "{\"format\": 1, \"rel");
    project.pgoforge("history list").exits(0).says("0-newer.json has format 2").says("1-cut.json is damaged");
    project.pgoforge("history prune --keep 2").exits(0).says("no space was freed");
    assert_eq!(
        (names(), objects(), project.read("history/entries/0-newer.json")),
        (vec!["two".into(), "three".into()], before, "{\"format\": 2}".into())
    );
    project.sh("rm history/entries/[01]-*");
    project.pgoforge("history prune --keep 1").exits(0);
    assert!(objects() < before);
    project.pgoforge("history restore last ../old").exits(0);
    project.sh("for object in history/objects/*; do echo > $object; done");
    project.pgoforge("history restore last ../old").exits(3).says("is damaged");
    assert!(project.sh("../old/bin/app").ends_with("ms=120"));
}

#[test]
fn two_writers_share_a_history_and_equal_files_are_stored_once() {
    let project = Project::empty().make();
    let start = |name: &str| {
        let args = format!(
            "--train {{bin}} --work-dir ../{name} --out ../{name}/out --set history.path=../history --set history.name={name}"
        );
        project.quick("run", &args).stdout(std::process::Stdio::null()).spawn().unwrap()
    };
    assert!([start("a"), start("b")].iter_mut().all(|run| run.wait().unwrap().success()));
    for name in ["a", "b"] {
        project
            .pgoforge(&format!("history restore {name} ../{name}/back --set history.path=../history"))
            .exits(0);
        assert_eq!(project.sh(&format!("../{name}/back/bin/app")), ANSWER);
    }
    assert_eq!(project.sh("for object in ../history/objects/*; do zcat $object | head -c4 | grep -c ELF || true; done | grep -c 1"), "1");
}
