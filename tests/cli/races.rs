//! Which factors are kept, by a clock that the workload makes up.

use serde_json::Value;

use crate::fixture::*;

/// Each workload reports 100 ms, or its argument for a program that has mimalloc in it.
fn race(train: &[u32], bench: u32) -> Finished {
    let project = Project::empty().make();
    project.script("clock", "\"$1\"; if grep -qa mimalloc \"$1\"; then echo ms=$2; else echo ms=100; fi");
    let workload = |role: &str, ms: &u32| {
        format!("[[{role}]]\nname = '{role}-{ms}'\nrun = './clock {{bin}} {ms}'\ntime = 'ms=(?<ms>.*)'\n")
    };
    let training: String = train.iter().map(|ms| workload("train", ms)).collect();
    project.write("pgoforge.toml", &(training + &workload("bench", &bench)));
    project.run("--set optimize.allocator=auto --set gate.max-slowdown=3%")
}

#[test]
fn a_factor_that_wins_on_training_work_is_kept_and_its_gain_is_told_apart() {
    let record = race(&[80], 50).published();
    let factor = named(&record["factors"], "mimalloc");
    let near = |found: &Value, wanted: f64| (found["estimate"].as_f64().unwrap() - wanted).abs() < 1e-6;
    assert!(factor["kept"] == true && near(&factor["speedup"], 1.25), "{factor}");
    assert!(near(&record["speedup"], 2.0) && near(&record["benchmark"]["comparisons"][1]["speedup"], 1.0));
}

#[test]
fn a_factor_that_loses_or_ties_is_left_out_however_well_it_would_do_on_held_out_work() {
    for ms in [110, 100] {
        assert_eq!(named(&race(&[ms], 50).published()["factors"], "mimalloc")["kept"], false);
    }
}

#[test]
fn a_winner_that_would_leave_a_workload_behind_the_generic_build_is_left_out() {
    let record = race(&[25, 110], 50).published();
    let reason = named(&record["factors"], "mimalloc")["reason"].as_str().unwrap();
    assert!(reason.contains("`train-110` slower than the generic build"), "{reason}");
}

#[test]
fn an_allocator_that_wins_but_fails_the_slowdown_gate_is_dropped() {
    let record = race(&[80], 120).published();
    let factor = named(&record["factors"], "mimalloc");
    assert!(factor["kept"] == false && factor["reason"].to_string().contains("slowdown gate"), "{factor}");
}

/// A project whose one workload prints the time that `script` gives it. `$fast` is set for a program with mimalloc.
fn clocked(script: &str) -> Project {
    let project = Project::empty().make();
    project.script("clock", &format!("\"$1\"; grep -qa mimalloc \"$1\" && fast=1; echo ms=$(({script}))"));
    project.write("pgoforge.toml", "[[train]]\nrun = './clock {bin}'\ntime = 'ms=(?<ms>.*)'\n");
    project
}

/// Anything from 10 to 1033 ms, in which a short race can see nothing.
const NOISE: &str = "(10 + $(od -An -N2 -tu2 /dev/urandom) % 1024)";
const RACED: &str = "--set optimize.allocator=auto";

#[test]
fn a_rerun_adds_pairs_to_an_undecided_race_and_to_an_inconclusive_benchmark() {
    let project = clocked(NOISE);
    // The odd run is decided by luck.
    let open = |record: &Value| {
        record["verdict"] == "inconclusive" && named(&record["factors"], "mimalloc")["undecided"] == true
    };
    let tries = (0..6)
        .map(|turn| format!("{RACED} --set measure.race-time={}ms --set measure.time={0}ms", 50 + turn));
    let (args, first) = tries
        .map(|args| (args.clone(), project.run(&args).published()))
        .find(|(_, record)| open(record))
        .unwrap();
    project
        .pgoforge("report dist")
        .exits(0)
        .says("A race is undecided: mimalloc")
        .says("Run again to add pairs");
    let second = project.run(&args).published();
    let mut taken = second["stages"].as_array().unwrap().iter().filter(|stage| stage["reused"] == false);
    assert!(taken.any(|stage| stage["name"].as_str().unwrap().starts_with("race ")));
    let [before, after] = [&first, &second].map(|record| &record["variants"][1]["digest"]);
    let pairs = |record: &Value| record["benchmark"]["comparisons"][0]["workloads"][0]["pairs"].as_u64();
    assert!(builds(&second).is_empty() && (before != after || pairs(&second) > pairs(&first)));
}

#[test]
fn earlier_races_in_the_store_or_in_a_bundle_settle_a_noisy_one() {
    let project = clocked("100 - 10 * ${fast:-0}");
    project.run(RACED).published();
    project.sh("cp dist/profile.tar.gz ../earlier.tar.gz");
    project.script("clock", &format!("\"$1\"; echo ms=$(({NOISE}))"));
    for further in ["", "--work-dir ../new --set measure.earlier-races=../earlier.tar.gz"] {
        let record = project.run(&format!("{RACED} {further}")).published();
        let expected = &named(&record["factors"], "mimalloc")["expected"];
        assert!(
            (1.04..1.18).contains(&expected["estimate"].as_f64().unwrap())
                && expected["high"].as_f64() < Some(1.26),
            "{expected}"
        );
    }
    project.run("--set measure.earlier-races=none.tar.gz").exits(2).says("none.tar.gz").before_building();
}

#[test]
fn a_winner_that_loses_without_huge_pages_is_left_out() {
    let project = clocked("100 + ${fast:-0} * (10 - 30 * $(grep -c 'THP_enabled:.1' /proc/self/status))");
    let record = project.run(RACED).published();
    let has_them = project.sh("grep -v '\\[never' /sys/kernel/mm/transparent_hugepage/enabled && grep -c 'THP_enabled:.1' /proc/self/status || true");
    let factor = named(&record["factors"], "mimalloc");
    assert!(
        factor["kept"] == false && factor["without_huge_pages"].is_object() == has_them.ends_with('1'),
        "{factor}"
    );
}

#[test]
fn an_allocator_that_wins_only_on_huge_pages_steps_aside_where_there_are_none() {
    // mimalloc speaks only in a process that it serves.
    let serves = "$(MIMALLOC_VERBOSE=1 \"$1\" 2>&1 | grep -c -m1 mimalloc)";
    let project =
        clocked(&format!("100 + {serves} * (10 - 30 * $(grep -c 'THP_enabled:.1' /proc/self/status))"));
    let record = project.run(RACED).published();
    if named(&record["factors"], "mimalloc")["without_huge_pages"].is_object() {
        let factor = named(&record["factors"], "mimalloc-on-huge-pages");
        let near = |key: &str, wanted: f64| (factor[key]["estimate"].as_f64().unwrap() - wanted).abs() < 1e-6;
        assert!(
            factor["kept"] == true && near("speedup", 1.25) && near("without_huge_pages", 1.0),
            "{factor}"
        );
        project.sh("mv dist ../first");
        project.run(&format!("{RACED} --profile-from ../first")).published();
        project.sh("cmp dist/bin/app ../first/bin/app && test -f dist/licences/mimalloc.txt");
    } else {
        // This kernel gives none.
        project.run("--set optimize.allocator=mimalloc-on-huge-pages").published();
        assert_eq!(project.sh("MIMALLOC_VERBOSE=1 dist/bin/app 2>&1"), ANSWER);
    }
}

#[test]
fn a_rival_program_or_tree_is_timed_in_the_same_pairs_and_a_broken_one_is_found_early() {
    let project =
        clocked("100 - 20 * $(case $1 in */tuned/*) echo 1;; */old-app) echo -1;; *) echo 0;; esac)");
    project.sh("mkdir -p ../tuned/bin; gcc main.c lib/work.c -o ../old-app; cp ../old-app ../tuned/bin/app");
    project.append(
        "pgoforge.toml",
        "[corpus.theirs]\npath = '../tuned'\n[rival.tuned]\npath = '{corpus.theirs}'\n",
    );
    project.run("--set rival.old.path=../none").exits(2).says("no program or tree").before_building();
    project.script("../broken", "exit 7");
    project.write("pgoforge.toml", &(project.read("pgoforge.toml") + "[[bench]]\nrun = '{bin} less'\n"));
    let failed = project.run("--set rival.old.path=../broken").exits(3).says("rival `old`");
    assert!(!failed.stderr().contains("build instrumented"));

    project.write(
        "pgoforge.toml",
        &project.read("pgoforge.toml").replace("[[bench]]\nrun = '{bin} less'\n", ""),
    );
    let finished = project.run("--set rival.old.path=../old-app");
    let record = finished.says("`old`: faster, 1.200x").says("`tuned`: slower, 0.800x").published();
    let pairs = |benchmark: &Value| benchmark["comparisons"][0]["workloads"][0]["pairs"].clone();
    assert_eq!(pairs(&record["rivals"][0]), pairs(&record["benchmark"]));
    assert_eq!(record["benchmark"]["comparisons"].as_array().unwrap().len(), 1);
}
