//! What `scale`, `study` and `bisect` found.

use serde::{Deserialize, Serialize};

use super::{Cost, Interval, Volume, WorkloadResult};

/// One variant on one workload, at growing sizes.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Sweep {
    /// The variant's name.
    pub variant: String,
    /// The workload's name, with its mode.
    pub workload: String,
    /// The sizes that ran to their end, the smallest first.
    pub points: Vec<Point>,
    /// The size that did not, after which none was tried.
    pub stop: Option<Stop>,
    /// How wall time grows. It takes two sizes to tell.
    pub time: Option<Growth>,
    /// How peak memory grows.
    pub memory: Option<Growth>,
    /// How each phase's time grows.
    pub phases: Vec<(String, Growth)>,
    /// The phase in which most of the superlinear time is spent.
    pub culprit: Option<String>,
}

/// What one size took.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Point {
    /// The value of `{size}`.
    pub size: u64,
    /// How many runs were timed.
    pub runs: usize,
    /// The whole command.
    pub cost: Cost,
    /// Each phase, by name.
    pub phases: Vec<(String, Cost)>,
    /// How much source it was given.
    pub volume: Option<Volume>,
}

/// A size that did not run to its end.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Stop {
    /// The value of `{size}`.
    pub size: u64,
    /// Which limit it passed, or how it failed.
    pub reason: String,
    /// The phase that it was in.
    pub phase: Option<String>,
    /// How long it had run.
    pub seconds: f64,
}

/// Time or memory as start-up cost plus a power of the size.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Growth {
    /// The cost at size 0, in seconds or bytes.
    pub start_up: f64,
    /// The power between the two largest sizes: 1 is linear. 0 where noise hides any growth.
    pub exponent: f64,
    /// The least power that noise allows there.
    pub at_least: f64,
    /// The size from which it is shown to be superlinear, up to the largest.
    pub superlinear_from: Option<u64>,
}

/// What each build choice is worth.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Study {
    /// How many combinations of levels there are.
    pub possible: u64,
    /// Those that were tried, the fastest first.
    pub combinations: Vec<Combination>,
    /// Each level against its factor's first, the factor that matters most first.
    pub effects: Vec<Effect>,
    /// The pairs of levels that are shown to give more or less together than apart.
    pub interactions: Vec<Effect>,
    /// Recipe lines for the fastest combination.
    pub best: String,
}

/// One level of every factor.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Combination {
    /// Each factor, with its level.
    pub levels: Vec<(String, String)>,
    /// Over the generic build.
    pub speedup: Option<Interval>,
    /// Why it was not timed.
    pub failure: Option<String>,
}

/// What a change of level gives.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Effect {
    /// The factor, or for an interaction both.
    pub factor: String,
    /// The change, in words.
    pub change: String,
    /// None where the combinations that were timed cannot tell it from another effect.
    pub speedup: Option<Interval>,
}

/// The search for the build at which speed changed.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Bisection {
    /// What it came to.
    pub outcome: Change,
    /// Every build, the oldest first.
    pub builds: Vec<String>,
    /// The newest build against the oldest, on the workload that was followed.
    pub ends: Option<WorkloadResult>,
    /// The same for every workload, as first timed.
    pub workloads: Vec<(String, Interval)>,
    /// Each build that was timed on the way, with its speedup over the oldest.
    pub probes: Vec<(String, Interval)>,
    /// The builds on either side of the step.
    pub between: Option<[String; 2]>,
    /// The later of those against the earlier, timed afresh.
    pub step: Option<WorkloadResult>,
    /// What differs between those two.
    pub differences: Vec<String>,
    /// The builds that could not be made or run, with the reason.
    pub skipped: Vec<(String, String)>,
}

/// How speed changed along a list of builds.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// The ends are not shown to differ.
    #[default]
    None,
    /// They differ, but no one step accounts for it.
    Gradual,
    /// One build is slower than the one before it.
    Slower,
    /// One build is faster than the one before it.
    Faster,
}
