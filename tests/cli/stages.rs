//! The stage commands, cross builds, and the files that `init` writes for them.

use crate::fixture::*;

const RECIPE: &str = "[[train]]\nrun = '{bin} {input}'\ninputs = 'inputs/*'\n[[train]]\nname = 'plain'\nrun = '{bin}'\n\
                      [[bench]]\nrun = '{bin} {input}'\ninputs = 'bench/*'\n";

const FLATTERED: &str = "come from training input";

fn subject(name: &str) -> Project {
    let project = Project::named(name).make();
    project.write(
        "main.c",
        &C_MAIN
            .replace("9000", "1000 + argv[1][strlen(argv[1]) - 1] * 50")
            .replace("int longest", "#include <string.h>\nint longest"),
    );
    (0..7).for_each(|index| project.write(&format!("inputs/{index}"), ""));
    project.write("pgoforge.toml", RECIPE);
    project
}

fn stage(project: &Project, name: &str, args: &str) -> Finished {
    Finished(project.quick(name, args).output().unwrap())
}

#[test]
fn four_shards_from_separate_folders_give_the_counts_of_one_run() {
    for compiler in ["clang", "gcc"] {
        let (builder, choice) = (subject("builder"), format!("--set optimize.compiler={compiler}"));
        stage(&builder, "instrument", &choice).exits(0);
        let hub = builder.root.with_file_name("hub").display().to_string();
        for number in 1..=4 {
            // A trainer has neither the source nor any compiler.
            let trainer = subject(&"t".repeat(number));
            trainer.sh("rm -r Makefile main.c lib");
            let path = trainer.path_without(&["cc", "clang", "llvm", "gcov", "make"]);
            let args =
                format!("--from {} --shard {number}/4 --out {hub}/{number}", builder.path("dist").display());
            stage(&trainer.with_env("PATH", path), "train", &args).exits(0);
        }
        let merger = subject("merger");
        let merge =
            |shards: &str| stage(&merger, "merge", &format!("{choice} {}", shards.replace('@', &hub)));
        merge("@/1 @/2 @/4").exits(2).says("missing: 3/4");
        merge("@ @/2").exits(2).says("repeats shard 2/4");
        merge("@").exits(0);

        let whole = subject("whole");
        whole.write("bench/9", "");
        whole.run(&choice).published();
        let counts = |project: &Project| project.sh("tar xOf dist/[mp]*.tar.gz functions.json");
        assert_eq!(counts(&merger), counts(&whole));
        assert!(counts(&merger).contains("chain"));
        let diff = whole
            .pgoforge(&format!("profile diff dist {} --json", merger.path("dist").display()))
            .exits(0)
            .record();
        assert!(diff["overlap"].as_f64().unwrap() > 0.999999);

        let optimizer = subject("optimizer");
        stage(&optimizer, "optimize", &format!("{choice} --profile-from {}", merger.path("dist").display()))
            .published();
        assert!(!optimizer.path("dist/bin").exists());
        let judge = subject("judge");
        judge.write("bench/9", "");
        let path = judge.path_without(&["cc", "clang", "llvm", "gcov", "make"]);
        let judge = judge.with_env("PATH", path);
        let record =
            stage(&judge, "bench", &format!("--from {}", optimizer.path("dist").display())).published();
        assert!(record["verdict"].is_string() && builds(&record).is_empty());
        assert_eq!(judge.sh("dist/bin/app"), ANSWER);
        assert!(!judge.read("dist/report.md").contains(FLATTERED));
        judge.sh("cp inputs/3 bench/");
        stage(&judge, "bench", &format!("--from {}", optimizer.path("dist").display()))
            .exits(0)
            .says(FLATTERED);

        builder.append("main.c", "int other(void) { return 1; }\n");
        builder.sh("sed -i s/20000/20001/ main.c");
        stage(&builder, "instrument", &choice).exits(0);
        stage(&builder, "train", &format!("--from dist --shard 3/4 --out {hub}/3")).exits(0);
        merge("@").exits(2).says("from another instrumented build");
    }
}

#[test]
fn the_stages_follow_each_other_in_one_folder_and_the_result_can_be_packaged() {
    let project = subject("project").with_env("GITHUB_STEP_SUMMARY", "../summary.md");
    project.write("bench/9", "");
    stage(&project, "train", "").exits(2).says("no such file");
    project.pgoforge("train --shard 5/4").exits(2).says("not a shard");
    for name in ["instrument", "train", "merge", "optimize", "bench", "bench", "merge", "package"] {
        stage(&project, name, "").exits(0);
    }
    assert_eq!(project.sh("ls dist/app-*.tar.gz | wc -l"), "1");
    assert!(project.read("../summary.md").contains("# pgoforge bench: app"));
}

#[test]
fn a_cross_build_trains_under_qemu_and_claims_no_speedup() {
    let project = Project::empty().make();
    let args = "--train {bin} --bench '{bin} less' --target aarch64-unknown-linux-gnu";
    let record = project.run(args).says("under emulation").published();
    assert!(record["speedup"].is_null() && record["benchmark"].is_null());
    assert_eq!(record["verdict"], "inconclusive");
    assert_eq!(project.sh("qemu-aarch64 -L /usr/aarch64-linux-gnu dist/bin/app"), ANSWER);
    project.pgoforge("package --out dist").exits(0).says("aarch64-linux-gnu.tar.gz");
    project.run(&format!("{args} --set gate.min-speedup=1.01x")).fails_gate("speedup");
    project
        .pgoforge("compare dist/bin/app dist/bin/app --bench {bin} --set build.runner=qemu-aarch64")
        .exits(2)
        .says("emulation");
}

#[test]
fn cargos_own_runner_is_used_and_a_runner_can_be_told_the_variables() {
    let project = Project::empty().rust("assert!(std::env::var_os(\"RUNNER\").is_some())");
    project.write(".cargo/config.toml", "[target.'cfg(unix)']\nrunner = 'env RUNNER=1'\n");
    assert!(project.run("--train {bin}").published()["speedup"].is_object());
    // As ssh does, this one passes nothing on.
    project.run("--train {bin} --runner 'env -i -C {folder} RUNNER=1 {env}'").published();
}

#[test]
fn init_writes_a_workflow_and_a_containerfile_whose_commands_exist() {
    let project = Project::empty().make();
    project.pgoforge("init --github --container").exits(0);
    let text = project.read(".github/workflows/pgoforge.yml") + &project.read("Containerfile");
    assert!(text.contains("${{ matrix.shard }}") && !text.contains("<< "));
    let calls = text
        .lines()
        .filter(|line| !line.trim().starts_with('#'))
        .filter_map(|line| line.split_once(" pgoforge "));
    let calls: Vec<_> = calls
        .map(|(_, call)| {
            call.split(['&', '\\']).next().unwrap().replace("\"$SHARD\"", "1/2").replace("${BENCH}", "")
        })
        .collect();
    assert!(calls.len() >= 12, "{calls:?}");
    calls.iter().for_each(|call| drop(project.pgoforge(&format!("{call} --help")).exits(0)));
    project.pgoforge("init --container").exits(2).says("already exists");
}
