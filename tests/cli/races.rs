//! Which factors are kept, by a clock that the workload makes up.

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
    let near =
        |found: &serde_json::Value, wanted: f64| (found["estimate"].as_f64().unwrap() - wanted).abs() < 1e-6;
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
fn a_winner_that_slows_held_out_work_fails_the_gate() {
    race(&[80], 120).fails_gate("slowdown");
}
