//! `cargo xtask noise`: how often races and verdicts are wrong while other work comes and goes.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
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

/// Spins for its first argument's units with glibc's allocator, and for its second's with one of its own.
/// It allocates nothing, so that the allocator is worth just what the arguments say.
const RACER: &str = "#include <stdlib.h>
#include <unistd.h>
extern char __executable_start, etext;
int main(int argc, char **argv) {
    char *volatile allocator = (char *)malloc;
    long units = atol(argv[allocator > &__executable_start && allocator < &etext ? 2 : 1]);
    volatile unsigned long x = 1;
    for (long i = 0; i < units * 30000; i++) x = x * 6364136223846793005ul + 1;
    return write(1, \"done\", 4) < 0;
}
";

/// How many threads spin and rest beside a trial.
#[derive(Clone, Copy)]
enum Load {
    None,
    /// One for each core, and one more.
    Light,
    /// Three for each core.
    Heavy,
}

type Trial = fn(&mut Lab) -> Result<bool>;

/// Each trial's name, what it counts, how many times it runs, and under which load.
const TRIALS: [(&str, &str, usize, Load, Trial); 10] = [
    ("gain-15", "a factor worth 15% was kept", 20, Load::Heavy, |lab| race(lab, 1150, 1000)),
    ("gain-5", "a factor worth 5% was kept", 20, Load::Heavy, |lab| race(lab, 1050, 1000)),
    ("loss-5", "a factor that costs 5% was kept", 20, Load::Heavy, |lab| race(lab, 1000, 1050)),
    ("copies", "two copies of a binary were called different", 30, Load::Heavy, copies),
    ("slowdown", "a 10% slowdown was caught", 10, Load::Heavy, slowdown),
    ("bisect", "a 12% step among 12 builds was named", 20, Load::Light, bisect),
    ("suite", "30 unchanged workloads failed the gate", 20, Load::Light, |lab| suite(lab, 30, 100, "400ms")),
    ("suite-slower", "30 workloads, one 20% slower, failed the gate", 20, Load::None, |lab| {
        suite(lab, 30, 123, "400ms")
    }),
    ("pair-slower", "two workloads, one 20% slower, failed the gate", 20, Load::Light, |lab| {
        suite(lab, 2, 123, "10s")
    }),
    ("bend", "Bend built under load was within 3% of Bend built in calm", 1, Load::None, bend),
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

/// Every second trial starts the program from a shell, whose children's waits for a core cannot be read.
fn race(lab: &mut Lab, without: u32, with: u32) -> Result<bool> {
    lab.1 += 1;
    let (project, work) = (crate::fresh("noise/racer")?, crate::fresh("noise/racer-work")?);
    std::fs::write(project.join("racer.c"), RACER)?;
    std::fs::write(project.join("Makefile"), "racer: racer.c\n\tcc -O2 -o $@ $<\n")?;
    let command = format!("{{bin}} {without} {with}");
    let command = if lab.1.is_multiple_of(2) { format!("sh -c '{command}; true'") } else { command };
    let settings = ["optimize.bolt=off", "measure.time=1ms", "gate.max-slowdown=1000%"];
    let job = settings.into_iter().fold(Job::new(project).work_dir(work).train(command), Job::set);
    let record = job.run()?;
    let raced = record.factors.iter().find(|factor| factor.name == "mimalloc" && factor.speedup.is_some());
    let raced = raced.context("mimalloc did not race")?;
    if raced.kept != (with < without) {
        eprintln!("trial {} chose wrongly: {raced:?}", lab.1);
    }
    Ok(raced.kept)
}

/// The calm build is that of `cargo xtask pgo`.
fn bend(lab: &mut Lab) -> Result<bool> {
    let job = |work| Job::builtin("bend").work_dir(work);
    let calm = job(crate::target("pgoforge")).run()?;
    let loaded = under(Load::Heavy, || Ok(crate::narrated(job(lab.0.join("bend"))).run()?))?;
    print!("{}", loaded.summary());
    let [calm, loaded] = [calm, loaded].map(|record| record.folder.join("bin/bend"));
    let found =
        gated(job(lab.0.join("work")).compare(calm, &[loaded]))?.speedup.context("nothing was timed")?;
    println!("built under load, Bend runs at {found} the speed of the calm build");
    Ok(found.estimate >= 0.97)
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
    let mut lab = Lab(crate::fresh("noise")?, 0);
    for (_, counted, times, load, trial) in crate::choose(&TRIALS, |trial| trial.0, names)? {
        let outcomes = under(*load, || (0..*times).map(|_| trial(&mut lab)).collect::<Result<Vec<_>>>())?;
        println!("{counted} in {} of {times} trials", outcomes.iter().filter(|happened| **happened).count());
    }
    Ok(())
}

fn under<T>(load: Load, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (cores, done) = (std::thread::available_parallelism()?.get() as u64, &AtomicBool::new(false));
    let threads = match load {
        Load::None => 0,
        Load::Light => cores + 1,
        Load::Heavy => 3 * cores,
    };
    std::thread::scope(|scope| {
        (0..threads).for_each(|seed| drop(scope.spawn(move || come_and_go(seed, done))));
        let result = work();
        done.store(true, Ordering::Relaxed);
        result
    })
}

/// Spins and rests in turn, each for 0.05 to 0.8 s.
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
