//! Each timed command line, and the library call that does the same.

use anyhow::{Context, Result};
use pgoforge::{Builds, Job, ProfileDiff, ProfileSummary};

type Call = fn(Job) -> pgoforge::Result<()>;

const HISTORY: &str = "history.path=../history";
const APP: &str = ".pgoforge/dist/bin/app";
const BUNDLE: &str = ".pgoforge/dist/profile.tar.gz";

/// In a line, `APP`, `BUNDLE` and `HISTORY` stand for those constants.
const CALLS: [(&str, Call); 22] = [
    ("doctor", |job| job.doctor(false).map(drop)),
    ("run --dry-run", |job| job.plan().map(drop)),
    ("run", |job| job.run().map(drop)),
    ("run --set HISTORY", |job| job.set(HISTORY).run().map(drop)),
    ("package", |job| job.package().map(drop)),
    ("instrument", |job| job.instrument().map(drop)),
    ("train", |job| job.train_shard(None, Default::default()).map(drop)),
    ("merge", |job| job.merge(&[]).map(drop)),
    ("optimize", |job| job.optimize().map(drop)),
    ("bench", |job| job.judge(None).map(drop)),
    ("study", |job| job.study().map(drop)),
    ("compare APP APP --recipe . --workload all", |job| job.workload("all").compare(APP, &[APP]).map(drop)),
    ("bisect APP APP APP --recipe . --workload all", |job| {
        job.workload("all").bisect(&Builds::Binaries(vec![APP.into(); 3])).map(drop)
    }),
    ("check APP --recipe modes.toml", |_| Job::new("modes.toml").check(&[APP]).map(drop)),
    ("scale APP --recipe sweep.toml", |_| Job::new("sweep.toml").scale(&[APP]).map(drop)),
    ("report .pgoforge/dist", |job| job.report(".pgoforge/dist").map(drop)),
    ("profile show BUNDLE", |_| ProfileSummary::read(BUNDLE).map(drop)),
    ("profile diff BUNDLE BUNDLE", |_| ProfileDiff::read(BUNDLE, BUNDLE).map(drop)),
    ("clean", |job| job.clean()),
    ("history list --set HISTORY", |job| job.set(HISTORY).history()?.list().map(drop)),
    ("history restore last ../restored --set HISTORY", |job| {
        job.set(HISTORY).history()?.restore("last", "../restored").map(drop)
    }),
    ("history prune --keep 1 --set HISTORY", |job| job.set(HISTORY).history()?.prune(1).map(drop)),
];

/// The whole line that is `start`, or else the first that begins with it.
fn find(start: &str) -> Result<&'static (&'static str, Call)> {
    let exact = CALLS.iter().find(|(line, _)| *line == start);
    exact.or(CALLS.iter().find(|(line, _)| line.starts_with(start))).context("no such command is timed")
}

/// The arguments for the command line.
pub fn words(start: &str) -> Result<Vec<String>> {
    let line = find(start)?.0.replace("APP", APP).replace("BUNDLE", BUNDLE).replace("HISTORY", HISTORY);
    Ok(line.split(' ').map(String::from).collect())
}

/// Does the same through the library, in the current folder.
pub fn call(start: &str) -> Result<()> {
    Ok(find(start)?.1(Job::new("."))?)
}
