//! `cargo xtask noise`: how often verdicts are wrong while other work comes and goes.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use pgoforge::record::Verdict;
use pgoforge::{Builds, Job};

use crate::gated;

/// Spins for `WORK` units, or for `SLOW` units when its argument is `slow`.
const SPINNER: &str = "#include <string.h>
int main(int argc, char **argv) {
    long units = argc > 1 && !strcmp(argv[1], \"slow\") ? SLOW : WORK;
    volatile unsigned long x = 1;
    for (long i = 0; i < units * 50000; i++) x = x * 6364136223846793005ul + 1;
    return 0;
}
";

type Trial = fn(&mut Lab) -> Result<bool>;

/// Each trial's name, what it counts, how many times it runs, and whether under load.
const TRIALS: [(&str, &str, usize, bool, Trial); 6] = [
    ("copies", "two copies of a binary were called different", 30, true, copies),
    ("slowdown", "a 10% slowdown was caught", 10, true, slowdown),
    ("bisect", "a 12% step among 12 builds was named", 20, true, bisect),
    ("suite", "30 unchanged workloads failed the gate", 20, true, |lab| suite(lab, 30, 100, "400ms")),
    ("suite-slower", "30 workloads, one 20% slower, failed the gate", 20, false, |lab| {
        suite(lab, 30, 123, "400ms")
    }),
    ("pair-slower", "two workloads, one 20% slower, failed the gate", 20, true, |lab| {
        suite(lab, 2, 123, "10s")
    }),
];

/// A folder, and the number of trials so far.
struct Lab(PathBuf, u32);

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

    fn verdict(&self, work: u32) -> Result<Option<Verdict>> {
        let (old, new) = (self.spinner("old", 100, 100)?, self.spinner("new", work, work)?);
        Ok(gated(self.job().bench("{bin}").compare(old, &[new]))?.verdict)
    }
}

fn copies(lab: &mut Lab) -> Result<bool> {
    Ok(matches!(lab.verdict(100)?, Some(Verdict::Faster | Verdict::Slower)))
}

fn slowdown(lab: &mut Lab) -> Result<bool> {
    Ok(lab.verdict(110)? == Some(Verdict::Slower))
}

/// The step takes each place in turn.
fn bisect(lab: &mut Lab) -> Result<bool> {
    lab.1 += 1;
    let step = 1 + lab.1 as usize % 11;
    let (fast, slow) = (lab.spinner("fast", 100, 100)?, lab.spinner("slow", 112, 112)?);
    let builds: Vec<_> = (0..12).map(|index| lab.0.join(format!("build{index:02}"))).collect();
    for (index, build) in builds.iter().enumerate() {
        std::fs::copy(if index < step { &fast } else { &slow }, build)?;
    }
    let record = lab.job().bench("{bin}").bisect(&Builds::Binaries(builds.clone()))?;
    Ok(record.first_slow.is_some_and(|name| Path::new(&name) == builds[step]))
}

/// The first workload takes `slow` units where it took 100. Starting a program takes about 12.
fn suite(lab: &mut Lab, workloads: usize, slow: u32, time: &str) -> Result<bool> {
    let (old, new) = (lab.spinner("old", 20, 100)?, lab.spinner("new", 20, slow)?);
    let job = (1..workloads)
        .fold(lab.job().bench("{bin} slow"), |job, index| job.bench(format!("{{bin}} {index}")));
    Ok(!gated(job.set(format!("measure.time={time}")).compare(old, &[new]))?.passed())
}

pub fn run(names: &[String]) -> Result<()> {
    pgoforge::stop_on_signals()?;
    let (mut lab, cores) = (Lab(crate::fresh("noise")?, 0), std::thread::available_parallelism()?.get());
    for (_, counted, times, is_loaded, trial) in crate::choose(&TRIALS, |trial| trial.0, names)? {
        let done = &AtomicBool::new(false);
        let outcomes = std::thread::scope(|scope| {
            for seed in (0..=cores).filter(|_| *is_loaded) {
                scope.spawn(move || come_and_go(seed as u64, done));
            }
            let outcomes = (0..*times).map(|_| trial(&mut lab)).collect::<Result<Vec<_>>>();
            done.store(true, Ordering::Relaxed);
            outcomes
        })?;
        println!("{counted} in {} of {times} trials", outcomes.iter().filter(|happened| **happened).count());
    }
    Ok(())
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
