//! `cargo xtask bench`: each subject's variants in one paired run, and each pipeline's duration.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use pgoforge::{Job, Record};

use crate::peers::ByHand;
use crate::{equip, fresh, narrated, setup};

enum Peers {
    /// cargo-pgo, given this binary and these arguments.
    CargoPgo(&'static str, &'static [&'static str]),
    /// Plain gcc and clang PGO.
    C,
    /// The same, for the C inside a crate with this binary.
    CInCargo(&'static str),
    /// The language has no PGO of its own. The run's own benchmark holds every variant. A training
    /// workload may be timed too.
    None(Option<&'static str>),
}

const SUBJECTS: [(&str, Peers); 8] = [
    ("bend", Peers::CargoPgo("bend", &[])),
    ("lightningcss", Peers::CargoPgo("lightningcss", &["--features", "cli"])),
    ("rhai", Peers::CargoPgo("rhai-run", &[])),
    ("tcc", Peers::C),
    ("wabt", Peers::C),
    ("hvm-runtime", Peers::CInCargo("hvm")),
    ("zig-aro", Peers::None(None)),
    ("crystal", Peers::None(Some("self"))),
];

/// The compiler's PGO and nothing else.
const PLAIN: [&str; 6] =
    ["lto=off", "allocator=system", "function-order=off", "fold-code=off", "huge-pages=off", "bolt=off"];

/// A binary, and how long its pipeline took.
pub struct Entry {
    pub name: String,
    pub program: PathBuf,
    pub seconds: f64,
}

pub fn run(names: &[String]) -> Result<()> {
    setup::for_tests()?;
    pgoforge::stop_on_signals()?;
    for (name, peers) in crate::choose(&SUBJECTS, |subject| subject.0, names)? {
        let folder = fresh(&format!("bench/{name}"))?;
        // Every pipeline builds its own allocators, as a user's first run does.
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or(std::env::home_dir().map(|home| home.join(".cache")));
        let cached =
            std::fs::read_dir(cache.unwrap_or_default().join("pgoforge")).into_iter().flatten().flatten();
        cached
            .filter(|entry| entry.file_name().to_string_lossy().contains("malloc-"))
            .try_for_each(|entry| std::fs::remove_file(entry.path()))?;
        let table = subject(name, peers, &folder)?;
        std::fs::write(folder.join("figures.md"), &table)?;
        println!("{table}");
    }
    Ok(())
}

fn subject(name: &str, peers: &Peers, folder: &Path) -> Result<String> {
    let job = narrated(Job::builtin(name)).work_dir(folder.join("work"));
    // No pipeline is charged for downloads.
    equip(&job)?;
    job.plan()?;
    let worked = || crate::processor_time("/proc/self".as_ref());
    let before = worked();
    let (default, record) = pipeline("pgoforge", &job, folder, None)?;
    println!(
        "{name}: its own processor time is {:.1}% of the pipeline.",
        (worked() - before) / default.seconds * 100.0
    );
    let variant = |name: &str, settings: &[&str]| {
        let job = settings.iter().fold(job.clone(), |job, setting| job.set(format!("optimize.{setting}")));
        // A peer is measured even where it is slower than the generic build.
        anyhow::Ok(
            pipeline(
                name,
                &job.set("gate.max-slowdown=1000%").set("measure.time=1s"),
                folder,
                Some(&record),
            )?
            .0,
        )
    };
    let plain = |compiler: &str| {
        variant(&format!("{compiler} PGO"), &[&PLAIN[..], &[&format!("compiler={compiler}")]].concat())
    };
    let mut entries = match peers {
        Peers::CargoPgo(bin, args) => {
            let by_hand = ByHand::new(&job, folder, bin, args)?;
            [by_hand.generic()?].into_iter().chain(by_hand.cargo_pgo()?).collect()
        }
        Peers::CInCargo(bin) => {
            let by_hand = ByHand::new(&job, folder, bin, &[])?;
            vec![by_hand.generic()?, by_hand.gcc_pgo()?, plain("clang")?]
        }
        Peers::None(trained) => {
            let mut text =
                format!("### {name}\n\n{}\nPipeline: {:.0} s.\n", record.summary(), default.seconds);
            if let Some(workload) = trained {
                text +=
                    &job.clone().workload(*workload).compare(job.generic()?, &[default.program])?.summary();
            }
            return Ok(text);
        }
        Peers::C => {
            let generic = Entry {
                name: "generic".into(),
                program: job.generic()?,
                seconds: stage_time(&record, "build generic"),
            };
            vec![generic, plain("gcc")?, plain("clang")?]
        }
    };
    entries.extend([variant("pgoforge, system allocator", &["allocator=system"])?, default]);

    let candidates: Vec<_> = entries[1..].iter().map(|entry| &entry.program).collect();
    let compare =
        job.clone().out(folder.join("compare")).set("gate.max-slowdown=1000%").set("measure.time=15s");
    table(name, &entries, &compare.compare(&entries[0].program, &candidates)?, &record)
}

/// A stage that was reused is charged the time that it took in the `cold` run.
fn pipeline(name: &str, job: &Job, folder: &Path, cold: Option<&Record>) -> Result<(Entry, Record)> {
    let began = Instant::now();
    let record = job.clone().out(folder.join(name.replace(|c: char| !c.is_alphanumeric(), "-"))).run()?;
    let reused = record.stages.iter().filter(|stage| stage.reused);
    let saved: f64 = cold.map_or(0.0, |cold| reused.map(|stage| stage_time(cold, &stage.name)).sum());
    let program = record.folder.join(&record.variants[1].programs[0]);
    Ok((Entry { name: name.into(), program, seconds: began.elapsed().as_secs_f64() + saved }, record))
}

fn stage_time(record: &Record, name: &str) -> f64 {
    record.stages.iter().find(|stage| stage.name == name).map_or(0.0, |stage| stage.seconds)
}

fn table(name: &str, entries: &[Entry], compared: &Record, default: &Record) -> Result<String> {
    let comparisons = &compared.benchmark.as_ref().context("a comparison has a benchmark")?.comparisons;
    let workloads = &comparisons[0].workloads;
    let mut text = format!("### {name}\n\n| Variant | Speedup (95% interval) |");
    workloads.iter().try_for_each(|workload| write!(text, " {} |", workload.name))?;
    write!(text, " Pipeline |\n|{}\n| generic | 1 |", " --- |".repeat(workloads.len() + 3))?;
    workloads
        .iter()
        .try_for_each(|workload| write!(text, " {} |", pgoforge::seconds(workload.baseline.wall)))?;
    writeln!(text, " {:.0} s |", entries[0].seconds)?;
    for (entry, comparison) in entries[1..].iter().zip(comparisons) {
        write!(text, "| {} | {} |", entry.name, comparison.speedup)?;
        comparison
            .workloads
            .iter()
            .try_for_each(|workload| write!(text, " {:.2} |", workload.speedup.estimate))?;
        writeln!(text, " {:.0} s |", entry.seconds)?;
    }
    let kept = default.factors.iter().filter(|factor| factor.kept);
    let kept = kept.map(|factor| {
        factor
            .speedup
            .map_or(factor.name.clone(), |by| format!("{} ({:.2}x in training)", factor.name, by.estimate))
    });
    let applied = default.profile.as_ref().map_or(0.0, |profile| profile.applied * 100.0);
    writeln!(
        text,
        "\n{} Kept: {}. Counts applied: {applied:.1}%.",
        default.summary().lines().nth(1).unwrap_or(""),
        kept.collect::<Vec<_>>().join(", ")
    )?;
    Ok(text)
}
