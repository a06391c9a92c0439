//! A rerun does only what changed.

use crate::fixture::*;

const ALL: [&str; 3] = ["generic", "instrumented", "optimized"];

#[test]
fn each_change_repeats_exactly_the_builds_that_depend_on_it() {
    let project = Project::empty().rust(r#"println!("{:?} {}", option_env!("APP_TAG"), include_str!("../both.txt")); if mode == "train.txt" { work::digit_sums(std::fs::metadata(mode).unwrap().len()); }"#);
    project.append("Cargo.toml", "[features]\nspare = []\n");
    ["train.txt", "bench.txt", "both.txt"].iter().for_each(|name| project.write(name, "1"));
    let args = "--train '{bin} train.txt' --bench '{bin} bench.txt both.txt' --set optimize.lto=off";
    let rerun =
        |project: &Project, more: &str| builds(&project.run(&format!("{args} {more}")).published()).join(" ");
    assert_eq!(rerun(&project, ""), ALL.join(" "));

    let unchanged = project.run(args).published();
    let benchmark = unchanged["stages"]
        .as_array()
        .unwrap()
        .iter()
        .find(|stage| stage["name"].as_str().unwrap().starts_with("benchmark"));
    assert!(builds(&unchanged).is_empty() && benchmark.unwrap()["reused"] == true);
    project.write("bench.txt", "2");
    assert_eq!(rerun(&project, "--bench '{bin} another'"), "");
    project.write("train.txt", "a longer input");
    assert_eq!(rerun(&project, ""), "optimized");
    assert_eq!(rerun(&project, "--set optimize.cpu=x86-64-v2"), "instrumented optimized");

    // Each of these changes Cargo's symbol hashes, or the program, and a fresh run applies all counts.
    project.sh("printf 2 > both.txt; touch -d 2001-01-01 both.txt");
    assert_eq!(rerun(&project, ""), ALL.join(" "));
    project.sh("sed -i s/0.1.0/0.2.0/ Cargo.toml Cargo.lock; printf '[profile.release]\\nstrip = true\\n' >> Cargo.toml");
    assert_eq!(rerun(&project, "--set build.features=spare"), ALL.join(" "));
    let project = project.with_env("APP_TAG", "new");
    assert_eq!(rerun(&project, "--set build.features=spare"), ALL.join(" "));
    assert!(project.sh("dist/bin/app").starts_with("Some(\"new\") 2"));
}

#[test]
fn the_out_and_work_folders_are_no_part_of_a_c_projects_source() {
    let project = Project::empty().make();
    let args = "--train {bin} --work-dir . --out .";
    assert_eq!(builds(&project.run(args).published()), ALL);
    assert!(builds(&project.run(args).published()).is_empty());
    project.append("lib/work.c", "\n");
    assert_eq!(builds(&project.run(args).published()), ALL);
    project.pgoforge("clean --work-dir . --out .").exits(0);
    assert_eq!(project.sh("find . -type f | sort | xargs"), "./Makefile ./lib/work.c ./main.c");
}

#[test]
fn a_folder_linked_into_the_source_is_copied_and_watched_and_never_written_to() {
    let project = Project::empty().make();
    project.sh("mv lib ../linked; ln -s \"$PWD/../linked\" lib");
    project.run("--train {bin}").published();
    assert_eq!(project.sh("ls ../linked"), "work.c");
    project.append("../linked/work.c", "\n");
    assert_eq!(builds(&project.run("--train {bin}").published()), ALL);
}

/// What can change, and the steps that must then be taken again: builds, training, and the benchmark.
const INPUTS: [(&str, &str); 9] = [
    ("source", "generic instrumented optimized"),
    ("compiler version", "generic instrumented optimized"),
    ("CPPFLAGS", "generic instrumented optimized"),
    ("flag", "instrumented optimized"),
    ("training file", "merge optimized"),
    ("held-out file", "benchmark"),
    ("measure", "benchmark"),
    ("other variable", ""),
    ("nothing", ""),
];

#[test]
fn in_any_order_each_change_reruns_exactly_the_steps_that_depend_on_it() {
    use rand::SeedableRng;
    use rand::seq::SliceRandom;

    let mut project = Project::empty().make();
    let reads = "FILE *input = fopen(argv[1], \"r\"); int limit; if (fscanf(input, \"%d\", &limit) != 1) return 1; printf";
    project.write("main.c", &C_MAIN.replace("printf", reads).replace("9000", "limit"));
    let aged = |project: &Project, name: &str, text: &str| {
        project.write(name, text);
        project.sh(&format!("touch -d 2001-01-01 {name}"));
    };
    let compiler = |project: &Project, turn| {
        project.script("../clang", &format!("[ \"$1\" = --version ] && echo build {turn} || exec $(readlink -f $(command -v clang-22)) \"$@\""))
    };
    ["../train", "../bench"].iter().for_each(|name| aged(&project, name, "5000"));
    compiler(&project, 0);
    let mut args = format!(
        "--train '{{bin}} ../train' --bench '{{bin}} ../bench' --set build.cc={}",
        project.root.with_file_name("clang").display()
    );
    project.run(&args).published();

    let mut order = INPUTS;
    order.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(1));
    for (turn, (input, expected)) in (1..).zip(order) {
        match input {
            "source" => aged(&project, "lib/work.c", &format!("{C_WORK}/* {turn} */")),
            "compiler version" => compiler(&project, turn),
            "CPPFLAGS" => project = project.with_env("CPPFLAGS", "-DUNUSED"),
            "flag" => args += " --set optimize.flags=-DUNUSED",
            "training file" => aged(&project, "../train", "6000"),
            "held-out file" => aged(&project, "../bench", "7000"),
            "measure" => args += " --set measure.precision=2%",
            "other variable" => project = project.with_env("EDITOR", "ed"),
            _ => {}
        }
        let record = project.run(&args).published();
        let taken = record["stages"].as_array().unwrap().iter().filter(|stage| stage["reused"] == false);
        let taken: Vec<_> = taken.map(|stage| stage["name"].as_str().unwrap()).collect();
        for step in ["generic", "instrumented", "optimized", "merge", "benchmark"] {
            let (was_taken, is_due) = (
                taken.iter().any(|name| name.contains(step) && !name.starts_with("add pairs")),
                expected.contains(step),
            );
            // After a build, later steps are taken only if its result differs.
            let may_follow = expected.contains("optimized") && ["merge", "benchmark"].contains(&step);
            assert!(was_taken == is_due || (may_follow && !is_due), "{input}: {step} in {taken:?}");
        }
    }
}

fn is_timed_again(record: &serde_json::Value) -> bool {
    let mut stages = record["stages"].as_array().unwrap().iter();
    stages.any(|stage| stage["name"].as_str().unwrap().starts_with("benchmark") && stage["reused"] == false)
}

#[test]
fn what_a_workload_reads_without_naming_it_as_a_file_is_noticed() {
    let project = Project::empty().make();
    ["../examples/deep/a.src", "../words", "included.src"].iter().for_each(|name| project.write(name, "1"));
    project.script("../generate", "cat ../words");
    let generated = "run = '{bin} {input}'\ngenerate = { command = '../generate', lines = 1, files = 1 }";
    for (bench, input) in [
        ("run = '{bin} ../examples'", "../examples/deep/a.src"),
        (generated, "../words"),
        ("run = '{bin} x'", "included.src"),
    ] {
        project.write("pgoforge.toml", &format!("[[train]]\nrun = '{{bin}}'\n[[bench]]\n{bench}"));
        project.run("").published();
        assert!(!is_timed_again(&project.run("").published()), "{input}");
        project.write(input, "2");
        assert!(is_timed_again(&project.run("").published()), "{input}");
    }
}

#[test]
fn a_variable_that_the_makefile_reads_is_an_input_of_the_build() {
    let mut project = Project::empty().make();
    project.append("Makefile", "EDITION ?= 0\nCFLAGS += -DEDITION=$(EDITION)\n");
    project.write("main.c", &C_MAIN.replace("return 0;", "printf(\"%d\\n\", EDITION); return 0;"));
    for edition in ["12", "13"] {
        project = project.with_env("EDITION", edition);
        project.run("--train {bin}").published();
        assert!(project.sh("dist/bin/app").ends_with(edition));
    }
    assert!(builds(&project.run("--train {bin}").published()).is_empty());
}

#[test]
fn a_variable_that_only_a_generator_reads_is_an_input_and_one_that_only_prose_names_is_not() {
    let mut project = Project::empty().make();
    project.write("tools/edition.awk", "BEGIN { print \"#define EDITION \" ENVIRON[\"APP_EDITION\"] }");
    project.append("Makefile", "$(shell awk -f tools/edition.awk > edition.h)\n");
    let main = C_MAIN.replace("return 0;", "printf(\"%d\\n\", EDITION); return 0;");
    project.write("main.c", &format!("#include \"edition.h\"\n{main}"));
    ["README.md", ".github/workflows/ci.yml"].iter().for_each(|name| project.write(name, "echo $JOB_NUMBER"));
    for edition in ["12", "13"] {
        project = project.with_env("APP_EDITION", edition);
        project.run("--train {bin}").published();
        assert!(project.sh("dist/bin/app").ends_with(edition));
    }
    assert!(builds(&project.with_env("JOB_NUMBER", "2").run("--train {bin}").published()).is_empty());
}

#[test]
fn a_generic_build_is_timed_again_when_a_library_of_its_own_changes() {
    let project = Project::empty().make();
    let library = |flag: &str| project.sh(&format!("gcc {flag} -shared -fPIC lib/work.c -o ../libold.so"));
    library("-O2");
    project.sh("gcc main.c -L.. -lold -Wl,-rpath,'$ORIGIN' -o ../old");
    let run =
        || project.run("--train {bin} --set build.generic=../old --set build.control=false").published();
    run();
    assert!(!is_timed_again(&run()));
    library("-O0");
    assert!(is_timed_again(&run()));
}

#[test]
fn a_commit_is_named_only_while_the_source_is_what_it_holds() {
    let project = Project::empty().make();
    let revision = || project.run("--train {bin}").published()["subject"]["revision"].clone();
    let commit =
        "git -c user.name=test -c user.email=test@example.org commit --quiet --allow-empty --message test";
    project.sh(&format!("cd ..; git init --quiet; {commit}"));
    assert!(revision().is_null());
    assert_eq!(project.sh(&format!("git add Makefile main.c lib; {commit}; git rev-parse HEAD")), revision());
    project.append("main.c", "\n");
    assert!(revision().is_null());
}
