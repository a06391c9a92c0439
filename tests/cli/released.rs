//! What users stored with a released pgoforge opens whole. Each folder in `released/` was made by the commit
//! that it is named for, from the project in it.

use serde_json::Value;

use crate::fixture::*;

fn stored() -> Project {
    let project = Project::empty();
    project.sh(&format!("cp -r {}/tests/cli/released/f4a1d84/. .", env!("CARGO_MANIFEST_DIR")));
    project
}

/// Whether `new` has all that `old` has.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => old.iter().all(|(key, old)| holds(&new[key], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        (Value::Number(new), Value::Number(old)) => {
            (new.as_f64().unwrap() - old.as_f64().unwrap()).abs() < 1e-9
        }
        _ => new == old,
    }
}

#[test]
fn records_are_read_whole_and_drawn_again() {
    let project = stored();
    for compiler in ["clang", "gcc"] {
        let old = serde_json::from_str(&project.read(&format!("{compiler}/report.json"))).unwrap();
        let read = pgoforge::Record::read(&project.path(compiler)).unwrap();
        assert!(holds(&serde_json::to_value(read).unwrap(), &old), "{compiler}");
        project.pgoforge(&format!("report {compiler}")).exits(0);
        assert!(project.read(&format!("{compiler}/report.md")).contains("bolt"));
    }
}

#[test]
fn bundles_rebuild_with_their_own_compiler_and_factors() {
    let project = stored();
    for (compiler, factor) in [("clang", "function-order"), ("gcc", "bolt")] {
        let line = format!("run --json --out dist --profile-from {compiler}/profile.tar.gz");
        let record = project.pgoforge(&line).published();
        assert!(record["tools"][compiler].is_string() && named(&record["factors"], factor)["kept"] == true);
        assert_eq!(project.sh("dist/bin/app; dist/bin/once"), format!("{ANSWER}\n{ANSWER}"));
    }
}

#[test]
fn the_recipe_runs_and_its_history_is_restored_gated_against_and_added_to() {
    let project = stored();
    project.pgoforge("history restore 0.9 ../old").exits(0);
    assert_eq!(project.sh("../old/bin/app"), ANSWER);
    let record = project.pgoforge("run --json --set gate.against=1.0 --set history.name=1.1").published();
    assert_eq!(named(&record["gates"], "regression")["passed"], true);
    project.pgoforge("history list").exits(0).says("0.9").says("1.0").says("1.1");
}
