//! Profiles: training, weighted merging, the proof that counts were applied, and bundles.

pub mod bolt;
pub mod bundle;
mod counts;
pub mod coverage;
mod folders;
mod function;
mod gcda;
mod gcov;
mod llvm;
mod losses;
mod progress;
mod raw;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use counts::Counts;
pub use folders::Folders;
pub use losses::Losses;
use progress::Progress;

use crate::builder::Variant;
use crate::error::Result;
use crate::recipe::Role;
use crate::record::TrainingFacts;
use crate::store::{CHECKPOINTS, Digest, Key, Step, Store, files};
use crate::toolchain::{Profiler, tally};
use crate::workload::{Conditions, Workload};

/// Within a step's folder: the counts, as one file from LLVM or a folder from gcc.
const DATA: &str = "profile";

/// Beside that: a folder for each slow input, with its own counts.
const INPUTS: &str = "inputs";

/// What one workload's runs counted.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Trained {
    pub total: u64,
    pub losses: Losses,
}

impl Trained {
    /// Whether it fails the training gate.
    pub fn is_lacking(&self) -> bool {
        self.total == 0 || self.losses.are_most()
    }
}

/// One workload's counts, on their way into a profile.
#[derive(Clone, Debug)]
pub struct Part {
    pub name: String,
    pub weight: f64,
    pub total: u64,
    pub losses: Losses,
    pub data: PathBuf,
}

impl Part {
    pub fn new(name: &str, weight: f64, step: &Step<Trained>) -> Self {
        let Trained { total, losses } = step.facts;
        Self { name: name.into(), weight, total, losses, data: step.folder.join(DATA) }
    }

    /// The counts of this case alone, which are kept if it is slow.
    pub fn of_case(&self, case: usize) -> Option<PathBuf> {
        Some(self.data.with_file_name(INPUTS).join(case.to_string()).join(DATA)).filter(|data| data.exists())
    }
}

/// Merged counts, ready for a compiler.
#[derive(Clone, Debug)]
pub struct Profile {
    pub data: PathBuf,
    pub digest: Digest,
    pub workloads: Vec<TrainingFacts>,
}

/// Runs `workload` with a variant that was instrumented at `place`, and keeps its counts apart from all others.
pub fn train(
    workload: &Workload,
    key: Key,
    instrumented: &Variant,
    (profiler, place): (&Profiler, &Path),
    store: &Store,
) -> Result<Step<Trained>> {
    let cases = Vec::from_iter(0..workload.cases.len());
    let checkpoints = checkpoints(key.clone(), &cases, store);
    let step = store.quiet_step(key, |folder| {
        let raw = folder.join("raw");
        let to = (profiler, &*raw, place);
        for (case, lane) in run_cases(workload, instrumented, to, &cases, &checkpoints, store)? {
            let own = folder.join(INPUTS).join(case.to_string());
            files::create_folder(&own).and_then(|()| gather(profiler, &[lane], &own))?;
        }
        let trained = gather(profiler, std::slice::from_ref(&raw), folder)?;
        files::remove(&raw).map(|()| trained)
    })?;
    files::remove(&checkpoints).map(|()| step)
}

/// Runs the cases that `pick` takes with a variant that was built at `place`. Its raw counts go to `raw`.
pub fn collect(
    workload: &Workload,
    instrumented: &Variant,
    to: (&Profiler, &Path, &Path),
    pick: impl Fn(usize) -> bool,
    store: &Store,
) -> Result<()> {
    let cases: Vec<_> = (0..workload.cases.len()).filter(|case| pick(*case)).collect();
    let checkpoints = checkpoints(
        Key::new("shard").with(&workload.key).with(workload.name()).with(&instrumented.digest),
        &cases,
        store,
    );
    run_cases(workload, instrumented, to, &cases, &checkpoints, store)?;
    files::remove(&checkpoints)
}

fn checkpoints(training: Key, cases: &[usize], store: &Store) -> PathBuf {
    store.path(CHECKPOINTS).join(training.with(cases).digest().short())
}

/// `cases` are in order. Gives the slow ones, each with the folder of its own counts.
fn run_cases(
    workload: &Workload,
    instrumented: &Variant,
    (profiler, raw, place): (&Profiler, &Path, &Path),
    cases: &[usize],
    checkpoints: &Path,
    store: &Store,
) -> Result<Vec<(usize, PathBuf)>> {
    let progress = Progress::resume(raw, checkpoints)?;
    let times = workload.generic_times();
    let whole = times.iter().sum();
    let is_slow = |case: usize| {
        workload.spec.role == Role::Train && times.len() > 1 && coverage::is_slow(times[case], whole)
    };
    let unclaimed = || files::size(&tally::unclaimed(place)).unwrap_or(0);
    let before = unclaimed();
    let run = |case, lane: &Path| {
        let collect = &profiler.collector(lane);
        workload
            .run(case, instrumented, store, Conditions { collect, ..Conditions::default() })?
            .expected()
            .map(drop)
    };
    workload.for_each_case(|case| match cases.binary_search(&case) {
        Ok(_) => progress.run(case, is_slow(case), |lane| run(case, lane)),
        Err(_) => Ok(()),
    })?;
    raw::record_unclaimed(raw, unclaimed().saturating_sub(before))?;
    Ok(progress.apart().into_iter().filter(|(case, _)| is_slow(*case)).collect())
}

/// Adds up one workload's `raw` folders, in a step's `folder`.
pub fn gather(profiler: &Profiler, raw: &[PathBuf], folder: &Path) -> Result<Trained> {
    let (data, (raw, mut losses)) = (folder.join(DATA), raw::read(raw)?);
    losses.damaged += match profiler {
        Profiler::Llvm(profdata) => llvm::gather(profdata, &raw, &data)?,
        Profiler::Gcov { .. } => gcov::gather(&raw, &data)?,
    };
    let total = if data.exists() { Counts::read(profiler, &data, None)?.total() } else { 0 };
    Ok(Trained { total, losses })
}

/// The whole-number multiplier for each `(total, weight)` that gives it its weight's share.
///
/// Counts measure how long a workload ran, not how much it matters, so each is first scaled to
/// the same total. Otherwise one long loop would make all other code look cold.
fn multipliers(parts: &[(u64, f64)]) -> Vec<u64> {
    // Finer steps than 1 are only needed to tell shares apart, and the counts must not overflow.
    const RESOLUTION: f64 = 8.0;
    const CEILING: f64 = (1u64 << 56) as f64;
    let per_count: Vec<f64> = parts.iter().map(|(total, weight)| weight / (*total).max(1) as f64).collect();
    let least = per_count.iter().copied().fold(f64::INFINITY, f64::min);
    let weights: f64 = parts.iter().map(|(_, weight)| weight).sum();
    let scale = (if parts.len() > 1 { RESOLUTION } else { 1.0 } / least).min(CEILING / weights);
    per_count.iter().map(|share| (share * scale).round().clamp(1.0, u32::MAX.into()) as u64).collect()
}

/// Merges `parts`, on top of an `earlier` round's profile if there is one.
pub fn merge(
    parts: &[Part],
    earlier: Option<&Profile>,
    profiler: &Profiler,
    store: &Store,
) -> Result<Profile> {
    let factors = multipliers(&parts.iter().map(|part| (part.total, part.weight)).collect::<Vec<_>>());
    let mut inputs: Vec<(&Path, u64)> =
        parts.iter().map(|part| part.data.as_path()).zip(factors.iter().copied()).collect();
    inputs.extend(earlier.map(|profile| (profile.data.as_path(), 1)));
    let digests =
        inputs.iter().map(|(data, factor)| Ok((digest_of(data)?, *factor))).collect::<Result<Vec<_>>>()?;
    let step = store.step(
        "merge the profiles",
        Key::new("merge").with(profiler).with(&digests),
        |folder, log| {
            match profiler {
                Profiler::Llvm(profdata) => llvm::merge(profdata, &inputs, &folder.join(DATA), log)?,
                Profiler::Gcov { .. } => gcov::merge(&inputs, &folder.join(DATA))?,
            }
            digest_of(&folder.join(DATA))
        },
    )?;
    let weighted: Vec<f64> =
        parts.iter().zip(&factors).map(|(part, factor)| part.total as f64 * *factor as f64).collect();
    let facts = |(part, own): (&Part, &f64)| TrainingFacts {
        name: part.name.clone(),
        counts: part.total,
        share: own / weighted.iter().sum::<f64>(),
    };
    Ok(Profile {
        data: step.folder.join(DATA),
        digest: step.facts,
        workloads: parts.iter().zip(&weighted).map(facts).collect(),
    })
}

fn digest_of(data: &Path) -> Result<Digest> {
    if data.is_dir() { Digest::of_tree(data) } else { Digest::of_file(data) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn each_workload_gets_its_weights_share_however_long_it_ran(
            parts in proptest::collection::vec((100_000..1_000_000_000_000u64, 0.25..4.0f64), 1..8),
        ) {
            let scaled: Vec<f64> = multipliers(&parts).iter().zip(&parts).map(|(by, part)| (by * part.0) as f64).collect();
            let (all, weights) = (scaled.iter().sum::<f64>(), parts.iter().map(|part| part.1).sum::<f64>());
            for (own, (_, weight)) in scaled.iter().zip(&parts) {
                prop_assert!((own / all / (weight / weights) - 1.0).abs() < 0.13);
            }
        }
    }
}
