//! `pgoforge profile show` and `profile diff`: what is hot in a bundle, and how two differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::error::{At, Result};
use crate::profile::bundle::{self, Manifest};
use crate::record::{Events, HotFunction, Subject, TrainingFacts};
use crate::report::{percent, printable};
use crate::store::Store;

const SHOWN: usize = 20;

/// What a bundle holds.
#[derive(Clone, Debug, Serialize)]
pub struct ProfileSummary {
    /// What it was made from.
    pub subject: Subject,
    /// The compiler that it is for.
    pub toolchain: String,
    /// The factors that it asks for. None if `optimize` is yet to choose them.
    pub factors: Option<Vec<String>>,
    /// What each training workload gave.
    pub workloads: Vec<TrainingFacts>,
    /// How many functions ran.
    pub functions: usize,
    /// The hottest of them.
    pub hottest: Vec<HotFunction>,
}

/// How a later bundle differs from an earlier one.
#[derive(Clone, Debug, Serialize)]
pub struct ProfileDiff {
    /// The sum, over the functions, of the smaller of each one's two shares: 1 for equal profiles.
    pub overlap: f64,
    /// The functions whose share moved most, each with its old and its new share.
    pub moved: Vec<(String, f64, f64)>,
    /// How their sources, tools and settings differ.
    pub changes: Vec<String>,
}

/// A bundle's manifest, and each function's share of its counts.
fn open(path: &Path) -> Result<(Manifest, BTreeMap<String, f64>)> {
    let work = tempfile::tempdir().at("create a folder in", std::env::temp_dir())?;
    let bundle = bundle::read(path, &Store::open(work.path(), Events::new(std::sync::Arc::new(|_| {})))?)?;
    let counts = bundle.functions();
    let total = counts.values().map(|count| *count as f64).sum::<f64>().max(1.0);
    Ok((bundle.manifest, counts.into_iter().map(|(name, count)| (name, count as f64 / total)).collect()))
}

impl ProfileSummary {
    /// Reads a bundle, or the one in a folder. This needs no profile tools.
    pub fn read(bundle: impl AsRef<Path>) -> Result<Self> {
        let (Manifest { subject, toolchain, factors, workloads, .. }, shares) = open(bundle.as_ref())?;
        let functions = shares.len();
        let mut hottest: Vec<_> =
            shares.into_iter().map(|(name, share)| HotFunction { name, share }).collect();
        hottest.sort_by(|a, b| b.share.total_cmp(&a.share));
        hottest.truncate(SHOWN);
        Ok(Self { subject, toolchain, factors, workloads, functions, hottest })
    }
}

impl ProfileDiff {
    /// Reads two bundles. Functions are matched by name.
    pub fn read(old: impl AsRef<Path>, new: impl AsRef<Path>) -> Result<Self> {
        let ((then, old), (now, new)) = (open(old.as_ref())?, open(new.as_ref())?);
        let share = |shares: &BTreeMap<String, f64>, name| shares.get(name).copied().unwrap_or(0.0);
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let mut moved: Vec<_> =
            names.into_iter().map(|name| (name.clone(), share(&old, name), share(&new, name))).collect();
        let overlap = moved.iter().map(|(_, old, new)| old.min(*new)).sum::<f64>().min(1.0);
        moved.retain(|(_, old, new)| old != new);
        moved.sort_by(|a, b| (b.1 - b.2).abs().total_cmp(&(a.1 - a.2).abs()));
        moved.truncate(SHOWN);
        Ok(Self { overlap, moved, changes: then.changes(&now) })
    }
}

impl fmt::Display for ProfileSummary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Subject { name, version, target, .. } = &self.subject;
        let version = version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        let factors = self
            .factors
            .as_ref()
            .map(|names| if names.is_empty() { "none".into() } else { names.join(", ") });
        let factors = factors.unwrap_or("not chosen yet".into());
        let mut text = format!(
            "{name}{version}, for {target}, with {}\nFactors: {factors}\n\nTraining:\n",
            self.toolchain
        );
        text.extend(self.workloads.iter().map(|part| format!("{:>8}  {}\n", percent(part.share), part.name)));
        text += &format!("\nThe hottest of {} functions:\n", self.functions);
        text.extend(self.hottest.iter().map(|hot| format!("{:>8}  {}\n", percent(hot.share), hot.name)));
        out.write_str(&printable(&text))
    }
}

impl fmt::Display for ProfileDiff {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = format!("Overlap: {}\n", percent(self.overlap));
        text.extend(self.changes.iter().map(|change| format!("Changed: {change}\n")));
        text.extend(
            self.moved
                .iter()
                .map(|(name, old, new)| format!("{:>8} to {:>6}  {name}\n", percent(*old), percent(*new))),
        );
        out.write_str(&printable(&text))
    }
}
