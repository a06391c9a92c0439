//! The project's own tasks. They reach pgoforge through its public API alone.

mod bench;
mod layers;
mod noise;
mod peers;
mod setup;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Parser;
use pgoforge::{Event, Job};

#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Install what is needed, then optimize Bend
    Pgo,
    /// Install what the tests need, then run them
    Test {
        /// Passed to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Time pgoforge's results and pipelines beside those of its peers
    Bench {
        /// Built-in recipes [default: all that the benchmark knows]
        subjects: Vec<String>,
    },
    /// Count how often the statistics are wrong under a load that comes and goes
    Noise {
        /// The trials to run [default: all]
        trials: Vec<String>,
    },
}

fn main() -> Result<()> {
    // `cargo run` adds its own folders here, and every timed program's loader would search them.
    // SAFETY: no other thread has started yet.
    unsafe { std::env::remove_var("LD_LIBRARY_PATH") };
    match Task::parse() {
        Task::Pgo => pgo(),
        Task::Test { args } => {
            layers::check()?;
            setup::for_tests()?;
            duct::cmd("cargo", ["test", "--workspace", "--locked"].map(String::from).into_iter().chain(args))
                .dir(root())
                .run()?;
            Ok(())
        }
        Task::Bench { subjects } => bench::run(&subjects),
        Task::Noise { trials } => noise::run(&trials),
    }
}

fn pgo() -> Result<()> {
    pgoforge::stop_on_signals()?;
    let job = narrated(Job::builtin("bend")).work_dir(target("pgoforge"));
    // Looking for tools would double the time of a rerun.
    if !target("pgoforge/dist/report.json").exists() {
        equip(&job)?;
    }
    print!("{}", job.run()?.summary());
    Ok(())
}

/// Installs the tools that `job` can use.
fn equip(job: &Job) -> Result<()> {
    let diagnosis = job.doctor(true)?;
    ensure!(diagnosis.ready, "{diagnosis}");
    Ok(())
}

fn narrated(job: Job) -> Job {
    job.on_event(|event| match event {
        Event::Started(stage) => eprintln!("{:>12}  {stage}", "start"),
        Event::Finished(stage, time) => eprintln!("{:>12}  {stage}", pgoforge::seconds(time.as_secs_f64())),
        Event::Message(message) => eprintln!("{:>12}  {message}", "note"),
        _ => {}
    })
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the xtask is a member")
}

fn target(name: &str) -> PathBuf {
    root().join("target").join(name)
}

/// An empty folder under `target/`.
fn fresh(name: &str) -> Result<PathBuf> {
    let folder = target(name);
    if folder.exists() {
        std::fs::remove_dir_all(&folder)?;
    }
    std::fs::create_dir_all(&folder)?;
    Ok(folder)
}
