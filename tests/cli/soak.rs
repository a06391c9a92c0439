//! Signals at seeded random moments. `cargo xtask soak` runs this 200 times.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use rand::{RngExt, SeedableRng};

use crate::fixture::*;

const ARGS: &str = "--train {bin} --bench '{bin} less' --set optimize.allocator=mimalloc --set optimize.bolt=on \
                    --set history.path=../history";
const VERSIONS: usize = 5;

fn marked(mark: &str) -> usize {
    let all = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .flat_map(|entry| std::fs::read(entry.path().join("environ")));
    all.filter(|environment| String::from_utf8_lossy(environment).contains(mark)).count()
}

#[test]
fn an_interrupted_run_harms_nothing_and_the_next_gives_what_an_undisturbed_one_does() {
    let turns: usize = std::env::var("SOAK_TURNS").map_or(3, |turns| turns.parse().unwrap());
    let project = Project::empty().make();
    let mark = format!("soak-of-{}", project.root.display());
    let project = project.with_env("SOAK_MARK", &mark);
    let become_version = |turn: usize| {
        project.write("main.c", &C_MAIN.replace("20000", &(20000 + turn % VERSIONS).to_string()))
    };
    let result = || project.sh("cat dist/bin/app dist/profile.tar.gz | sha256sum");
    let undisturbed = |turn| {
        become_version(turn);
        (project.run(ARGS).says("build optimized").exits(0).stderr().matches(" start ").count(), result())
    };
    let expected: Vec<_> = (0..VERSIONS.min(turns + 1)).map(undisturbed).collect();

    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut stopped = std::collections::BTreeMap::<String, usize>::new();
    for turn in 0..turns {
        let before = project.sh("cksum dist/bin/app dist/*.*");
        become_version(turn);
        // Every turn has every stage to do.
        project.sh("rm -r .pgoforge/store/steps");
        let mut run =
            project.quick("run", ARGS).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(run.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok)
            .filter(|line| line.contains(" start "));
        let stage = lines.nth(rng.random_range(0..expected[1].0)).unwrap_or("the end".into());
        std::thread::sleep(Duration::from_micros(1 << rng.random_range(6..17)));
        let signal = ["INT", "TERM", "KILL"][turn % 3];
        project.sh(&format!("kill -{signal} {}", run.id()));
        let (status, case) = (run.wait().unwrap(), format!("turn {turn}, SIG{signal} in `{}`", stage.trim()));
        *stopped
            .entry(if status.success() { "too late".into() } else { stage.trim().into() })
            .or_default() += 1;

        assert!(signal == "KILL" || matches!(status.code(), Some(0 | 130)), "{case}: {status}");
        if signal != "KILL" {
            wait_until(|| marked(&mark) == 0);
        }
        let record: serde_json::Value = serde_json::from_str(&project.read("dist/report.json")).unwrap();
        let is_new = result() == expected[turn % VERSIONS].1
            && record["variants"][1]["size"] == project.path("dist/bin/app").metadata().unwrap().len();
        assert!(is_new || project.sh("cksum dist/bin/app dist/*.*") == before, "{case}");
        project.run(ARGS).published();
        assert_eq!((result(), marked(&mark)), (expected[turn % VERSIONS].1.clone(), 0), "{case}");
    }
    project.pgoforge("history restore last ../last --set history.path=../history").exits(0);
    println!("{stopped:#?}");
}
