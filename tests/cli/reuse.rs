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
    assert_eq!(builds(&project.run(args).says("work.c has changed").published()), ALL);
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
