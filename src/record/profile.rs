//! What training gave, and what it missed.

use serde::{Deserialize, Serialize};

/// The merged training profile.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ProfileFacts {
    /// The share of the training counts that the final build applied, from 0 to 1.
    pub applied: f64,
    /// The hottest functions whose counts were not applied.
    pub unapplied: Vec<HotFunction>,
    /// What each training workload gave.
    pub workloads: Vec<TrainingFacts>,
    /// The share of held-out work that ran in functions which training never reached.
    pub untrained: Option<f64>,
    /// The hottest of those functions.
    pub untrained_functions: Vec<HotFunction>,
    /// How well training stands for the held-out work.
    #[serde(default)]
    pub coverage: Option<Coverage>,
    /// The slow parts of training that add nothing to the rest.
    #[serde(default)]
    pub redundant: Vec<Redundant>,
    /// With a bundle: what has changed since it was made.
    #[serde(default)]
    pub changes: Vec<String>,
}

/// One training workload's part in the profile.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct TrainingFacts {
    /// The workload's name.
    pub name: String,
    /// Its counts before weighting.
    pub counts: u64,
    /// Its share of the profile after weighting.
    pub share: f64,
}

/// A function, or some larger part of a program's work, and its share of some counts.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct HotFunction {
    /// The demangled name.
    pub name: String,
    /// From 0 to 1.
    pub share: f64,
}

/// The held-out work's counts against the profile's. Each held-out workload has an equal say.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Coverage {
    /// The share of the counts that the two have in common, from 0 to 1.
    pub overlap: f64,
    /// The share of the held-out counts that lie in code which training neglects.
    pub neglected: f64,
    /// That share for each held-out workload, the highest first.
    pub workloads: Vec<HotFunction>,
    /// The functions that hold most of it.
    pub functions: Vec<HotFunction>,
    /// The source folders that do, or for Rust the modules.
    pub folders: Vec<HotFunction>,
}

/// A training workload, or one input of one, whose counts the rest of training has too.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Redundant {
    /// The workload, and any input.
    pub name: String,
    /// Its share of the time that the generic build takes for all of training.
    pub time: f64,
}
