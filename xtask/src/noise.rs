//! `cargo xtask noise`: how often verdicts are wrong while other work comes and goes.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pgoforge::record::Verdict;
use pgoforge::{Error, Job, Record};

/// Spins for `WORK` units, or for `SLOW` units when its argument is `slow`.
const SPINNER: &str = "#include <string.h>
int main(int argc, char **argv) {
    long units = argc > 1 && !strcmp(argv[1], \"slow\") ? SLOW : WORK;
    volatile unsigned long x = 1;
    for (long i = 0; i < units * 50000; i++) x = x * 6364136223846793005ul + 1;
    return 0;
}
";

type Trial = fn(&Lab) -> Result<bool>;

/// Each trial's name, what it counts, and how many times it runs.
const TRIALS: [(&str, &str, usize, Trial); 2] = [
    ("copies", "two copies of a binary were called different", 30, copies),
    ("slowdown", "a 10% slowdown was caught", 10, slowdown),
];

struct Lab(PathBuf);

impl Lab {
    fn spinner(&self, name: &str, work: u32, slow: u32) -> Result<PathBuf> {
        let program = self.0.join(name);
        let defines = [format!("-DWORK={work}"), format!("-DSLOW={slow}")];
        duct::cmd!("cc", "-O1", &defines[0], &defines[1], "-x", "c", "-", "-o", &program)
            .stdin_bytes(SPINNER)
            .run()?;
        Ok(program)
    }

    fn job(&self) -> Job {
        Job::default().work_dir(self.0.join("work"))
    }

    fn compare(&self, job: Job, baseline: &Path, candidate: &Path) -> Result<Record> {
        match job.compare(baseline, &[candidate]) {
            Err(Error::Gate(record)) => Ok(*record),
            other => Ok(other?),
        }
    }

    fn verdict(&self, work: u32) -> Result<Option<Verdict>> {
        let (old, new) = (self.spinner("old", 100, 100)?, self.spinner("new", work, work)?);
        Ok(self.compare(self.job().bench("{bin}"), &old, &new)?.verdict)
    }
}

fn copies(lab: &Lab) -> Result<bool> {
    Ok(matches!(lab.verdict(100)?, Some(Verdict::Faster | Verdict::Slower)))
}

fn slowdown(lab: &Lab) -> Result<bool> {
    Ok(lab.verdict(110)? == Some(Verdict::Slower))
}

pub fn run(names: &[String]) -> Result<()> {
    pgoforge::stop_on_signals()?;
    let chosen: Vec<_> =
        TRIALS.iter().filter(|trial| names.is_empty() || names.iter().any(|name| name == trial.0)).collect();
    ensure!(!chosen.is_empty(), "choose from: {}", TRIALS.map(|trial| trial.0).join(", "));
    let (lab, done) = (Lab(crate::fresh("noise")?), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for seed in 0..=std::thread::available_parallelism()?.get() {
            let done = &done;
            scope.spawn(move || come_and_go(seed as u64, done));
        }
        let result = chosen.iter().try_for_each(|(_, counted, times, trial)| {
            let outcomes = (0..*times).map(|_| trial(&lab)).collect::<Result<Vec<_>>>()?;
            println!(
                "{counted} in {} of {times} trials",
                outcomes.iter().filter(|happened| **happened).count()
            );
            Ok(())
        });
        done.store(true, Ordering::Relaxed);
        result
    })
}

/// Spins and rests in turn, each for 0.05 to 0.8 s. There is one of these for each core, and one more.
fn come_and_go(mut seed: u64, done: &AtomicBool) {
    let mut span = || {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        Duration::from_millis(50 + (seed >> 33) % 750)
    };
    while !done.load(Ordering::Relaxed) {
        let until = Instant::now() + span();
        while Instant::now() < until {
            std::hint::spin_loop();
        }
        std::thread::sleep(span());
    }
}
