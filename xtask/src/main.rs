//! The project's own tasks. They reach pgoforge through its public API alone.

mod bench;
mod container;
mod examples;
mod layers;
mod noise;
mod overhead;
mod peers;
mod setup;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use pgoforge::{Error, Event, Job, Record};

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
    /// Run the manual's worked examples on their real subjects
    Examples {
        /// The examples to run [default: all]
        names: Vec<String>,
    },
    /// Measure pgoforge's own time and memory on large inputs
    Overhead,
    /// Make one of the library calls that `overhead` times
    #[command(hide = true)]
    Call { command: String },
    /// Interrupt runs at random moments, and check each that follows
    Soak {
        #[arg(default_value_t = 200)]
        turns: u32,
    },
    /// Build tcc by the generated Containerfile, under buildah; this needs root
    Container,
    /// Optimize and package pgoforge with itself, and check that its crate builds
    Dist,
}

fn main() -> Result<()> {
    // `cargo run` adds its own folders here, and every timed program's loader would search them.
    // SAFETY: no other thread has started yet.
    unsafe { std::env::remove_var("LD_LIBRARY_PATH") };
    match Task::parse() {
        Task::Pgo => pgo(),
        Task::Test { args } => {
            layers::check()?;
            Ok(test(&args)?.run().map(drop)?)
        }
        Task::Soak { turns } => {
            let only = ["--test", "cli", "soak::", "--", "--nocapture"].map(String::from);
            Ok(test(&only)?.env("SOAK_TURNS", turns.to_string()).run().map(drop)?)
        }
        Task::Examples { names } => examples::run(&names),
        Task::Overhead => overhead::run(),
        Task::Call { command } => overhead::call(&command),
        Task::Container => container::run(),
        Task::Dist => dist(),
        Task::Bench { subjects } => bench::run(&subjects),
        Task::Noise { trials } => noise::run(&trials),
    }
}

fn test(args: &[String]) -> Result<duct::Expression> {
    let cargo = |args: &[String]| {
        duct::cmd("cargo", [&["test", "--workspace", "--locked"].map(String::from), args].concat())
            .dir(root())
    };
    // Setting up mostly waits for downloads. An error in the build is shown by the run that follows.
    let build = cargo(&["--no-run".into()]).stdout_null().stderr_null().unchecked().start()?;
    let set_up = setup::for_tests();
    build.wait()?;
    set_up?;
    // Many tests wait, for a timeout or for a process, so a further thread keeps the cores busy.
    let threads = (std::thread::available_parallelism()?.get() + 1).to_string();
    Ok(cargo(args).env("RUST_TEST_THREADS", std::env::var("RUST_TEST_THREADS").unwrap_or(threads)))
}

fn dist() -> Result<()> {
    pgoforge::stop_on_signals()?;
    let job = narrated(Job::new(root())).work_dir(target("dist-work")).out(target("dist"));
    equip(&job)?;
    print!("{}", job.run()?.summary());
    print!("{}", job.package()?.summary());
    duct::cmd!("cargo", "package", "--locked", "--allow-dirty", "--package", "pgoforge").dir(root()).run()?;
    Ok(())
}

/// The record of a command, whether or not it passed its gates.
fn gated(result: pgoforge::Result<Record>) -> Result<Record> {
    match result {
        Err(Error::Gate(record)) => Ok(*record),
        other => Ok(other?),
    }
}

/// The `items` with these `names`, or all of them.
fn choose<'a, T>(items: &'a [T], name: fn(&T) -> &str, names: &[String]) -> Result<Vec<&'a T>> {
    let known = || format!("choose from: {}", items.iter().map(name).collect::<Vec<_>>().join(", "));
    let find = |wanted: &String| items.iter().find(|item| name(item) == wanted).with_context(known);
    if names.is_empty() { Ok(items.iter().collect()) } else { names.iter().map(find).collect() }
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

/// The seconds that the process with this folder in `/proc` has worked, without its children.
fn processor_time(process: &Path) -> f64 {
    let stat = std::fs::read_to_string(process.join("stat")).unwrap_or_default();
    stat.split(' ').skip(13).take(2).flat_map(str::parse::<f64>).sum::<f64>() / 100.0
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
