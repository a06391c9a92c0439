//! `compare`, `doctor`, `init`, `clean` and `--dry-run`; and bad usage.

use crate::fixture::*;

#[test]
fn compare_tells_a_slower_binary_and_leaves_a_runs_result_alone() {
    let project = Project::empty().make();
    project.script("../quick", "true");
    project.script("../slow", "sleep 0.2");
    project.run("--train {bin}").published();
    let published = project.read("dist/report.json");
    let compare = |pair: &str| {
        project
            .pgoforge(&format!("compare {pair} --bench {{bin}} --json --out dist --set measure.time=100ms"))
    };
    let record = compare("../slow ../quick").exits(0).record();
    assert_eq!(record["verdict"], "faster");
    assert!(record["benchmark"]["comparisons"][0]["workloads"][0]["pairs"].as_u64().unwrap() >= 5);
    assert_eq!(compare("../quick ../slow").fails_gate("slowdown").record()["verdict"], "slower");
    assert!(compare("../slow ../quick ../quick").exits(0).record()["verdict"].is_null());
    compare("../quick ../absent").exits(2).says("no program ../absent");
    project.write("timed.toml", "[[train]]\nname = 'seen'\nrun = '{bin}'\n");
    project
        .pgoforge("compare ../slow ../quick --recipe timed.toml --workload seen --set measure.time=1ms")
        .exits(0)
        .says("on TRAINING input");
    assert_eq!(project.read("dist/report.json"), published);
    assert!(project.path("dist/compare/report.md").exists());
}

#[test]
fn peak_memory_is_the_workloads_own() {
    let project = Project::empty();
    project.script("large", "head -c 80M /dev/zero | tail | wc -c");
    let record = Finished(project.quick("compare", "/bin/true ./large --bench {bin}").output().unwrap())
        .exits(0)
        .record();
    let memory = |side: &str| {
        record["benchmark"]["comparisons"][0]["workloads"][0][side]["memory"].as_u64().unwrap() >> 20
    };
    assert!(memory("baseline") < 5 && memory("candidate") >= 80, "{record:#}");
}

#[test]
fn a_dry_run_shows_the_commands_and_builds_nothing() {
    let project = Project::empty().rust("");
    project
        .pgoforge("run --dry-run --train '{bin} work'")
        .exits(0)
        .says("cargo build --profile release")
        .says("-Cprofile-use=")
        .says("race allocators");
    assert_eq!(project.sh("find . -name app -type f | wc -l"), "0");
}

#[test]
fn init_keeps_each_setting() {
    let (origin, project) = (Project::empty().make(), Project::empty());
    let settings = "--set 'build.args=[\"A=1\", \"B=2\"]' --set history.path=kept --set gate.max-size=1GiB";
    project
        .pgoforge(&format!("init --train {{bin}} --set source.path={} {settings}", origin.root.display()))
        .exits(0);
    project.pgoforge("run --dry-run").exits(0).says("'A=1' 'B=2'");
    let recipe = project.read("pgoforge.toml");
    assert!(
        recipe.contains("\n[history]\npath = \"kept\"\n") && recipe.contains("[gate]\nmax-size"),
        "{recipe}"
    );
}

#[test]
fn init_writes_a_recipe_that_runs_and_never_replaces_one() {
    let project = Project::empty().make();
    project.pgoforge("run").exits(2).says("nothing to train on");
    project.pgoforge("init --train {bin} --bench '{bin} \"less\"'").exits(0);
    let recipe = project.read("pgoforge.toml");
    project.run("").published();
    project.pgoforge("init").exits(2).says("already exists");
    assert_eq!(project.read("pgoforge.toml"), recipe);
}

#[test]
fn clean_and_run_spare_the_users_files() {
    let project = Project::empty().make();
    project.write("dist/report.md", "mine");
    project.run("--train {bin}").exits(2).says("did not make").before_building();
    project.sh("mv dist/report.md dist/notes.md");
    project.run("--train {bin}").published();
    project.pgoforge("clean --out dist").exits(0);
    assert_eq!(
        project.sh("find . -type f | sort | xargs"),
        "./Makefile ./dist/notes.md ./lib/work.c ./main.c"
    );
}

#[test]
fn doctor_proves_the_tools_inside_and_outside_a_project() {
    let project = Project::empty();
    project.pgoforge("doctor").exits(0).says("rustc builds, trains and merges").says("BOLT");
    assert_eq!(project.sh("ls -A | wc -l"), "0");
    project.make().pgoforge("doctor").exits(0).says("gcc 12 builds").says("gcov-dump");
}

#[test]
fn recipe_mistakes_are_shown_at_their_line_before_anything_is_built() {
    let project = Project::empty().rust("");
    let mistakes = [
        ("[[trian]]\nrun = '{bin}'", "did you mean `train`?", ":1:"),
        ("[[train]]\nrun = '{bin} {input}'\ninputs = ['absent/*.x']", "no file matches", ":3:"),
        ("[[train]]\n\nrun = '{bin} {ouput}x {Out}'", "did you mean `{out}`?", ":3:"),
        ("[[train]]\nrun = '{bin} > out.txt'", "no shell", ":2:"),
        ("[[train]]\nrun = 'nowhere-to-be-found {bin}'", "no program", ":2:"),
        ("[[train]]\nrun = '{bin}'\ntimeout = 30", "with its unit", ":3:"),
        ("[[train]]\nrun = '{bin}'\n[build]\nconfigure = ['-x']", "no meaning in a cargo build", ":4:"),
        ("[[train]]\nrun =\u{a0}'{bin}'", "U+00A0", ":2:"),
        ("[optimize]\nallocator = 'mimaloc'", "did you mean `mimalloc`?", ":2:"),
    ];
    for (recipe, message, line) in mistakes {
        project.write("pgoforge.toml", recipe);
        project
            .pgoforge("run")
            .exits(2)
            .says(message)
            .says(&format!("pgoforge.toml{line}"))
            .before_building();
    }
    project.pgoforge("run --builtin bnd").exits(2).says("did you mean `bend`?");
}
