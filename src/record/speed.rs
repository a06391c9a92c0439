//! Timings, and what they allow one to say.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A ratio with its 95% confidence interval.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Interval {
    /// The best estimate.
    pub estimate: f64,
    /// The lower bound.
    pub low: f64,
    /// The upper bound.
    pub high: f64,
}

impl Interval {
    /// Whether the whole interval says "slower by more than `share`".
    pub(crate) fn slower_than(self, share: f64) -> bool {
        self.high < 1.0 / (1.0 + share)
    }

    /// What this speedup shows.
    pub fn verdict(self) -> Verdict {
        if self.low > 1.01 {
            Verdict::Faster
        } else if self.slower_than(0.01) {
            Verdict::Slower
        } else if self.low >= 1.0 / 1.03 && self.high <= 1.03 {
            Verdict::Same
        } else {
            Verdict::Inconclusive
        }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.3}x ({:.3} to {:.3})", self.estimate, self.low, self.high)
    }
}

/// What a speedup's interval shows.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The whole interval is more than 1% faster.
    Faster,
    /// The whole interval lies within 3%.
    Same,
    /// The whole interval is more than 1% slower.
    Slower,
    /// None of the others.
    Inconclusive,
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// Candidates timed against one baseline, in one paired run.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Benchmark {
    /// False when the figures come from training input.
    pub held_out: bool,
    /// The baseline variant's name.
    pub baseline: String,
    /// One for each candidate. From `run`, the result comes first.
    pub comparisons: Vec<Comparison>,
}

/// One candidate against the baseline.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Comparison {
    /// The candidate variant's name.
    pub candidate: String,
    /// What `speedup` shows.
    pub verdict: Verdict,
    /// The geometric mean over the workloads.
    pub speedup: Interval,
    /// Each workload's own figures.
    pub workloads: Vec<WorkloadResult>,
    /// The runs of the programs that the workloads compiled. They are no part of `speedup`.
    #[serde(default)]
    pub programs: Vec<WorkloadResult>,
}

impl Comparison {
    /// The workloads, and then the programs.
    pub fn results(&self) -> impl Iterator<Item = &WorkloadResult> {
        self.workloads.iter().chain(&self.programs)
    }
}

/// One candidate against the baseline on one workload.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct WorkloadResult {
    /// The workload's name.
    pub name: String,
    /// How many pairs were timed.
    pub pairs: usize,
    /// Baseline wall time over candidate wall time.
    pub speedup: Interval,
    /// What the baseline used.
    pub baseline: Cost,
    /// What the candidate used.
    pub candidate: Cost,
    /// Each phase's own figures.
    #[serde(default)]
    pub phases: Vec<PhaseResult>,
    /// How much source one run was given, if that was generated.
    #[serde(default)]
    pub volume: Option<Volume>,
    /// How many of its inputs there was no time for.
    #[serde(default)]
    pub untimed_inputs: usize,
}

/// One candidate against the baseline in one phase of a workload.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct PhaseResult {
    /// The phase's name.
    pub name: String,
    /// None for a phase too short for its compiler's clock.
    pub speedup: Option<Interval>,
    /// What the baseline used.
    pub baseline: Cost,
    /// What the candidate used.
    pub candidate: Cost,
}

/// The size of one source file.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Volume {
    /// Its length.
    pub bytes: u64,
    /// Words, numbers, strings and operators outside comments.
    pub tokens: u64,
    /// Comments and blank lines too.
    pub lines: u64,
}

/// What one run of a workload takes.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Cost {
    /// Median wall time, in seconds.
    pub wall: f64,
    /// Median user and system time, in seconds.
    pub cpu: f64,
    /// Peak resident memory, in bytes.
    pub memory: u64,
    /// For a compiled program: the bytes that its compiler wrote.
    #[serde(default)]
    pub size: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdicts_follow_the_contract() {
        let verdict = |low, high| Interval { estimate: low, low, high }.verdict();
        assert_eq!(verdict(1.011, 1.02), Verdict::Faster);
        assert_eq!(verdict(1.005, 1.02), Verdict::Same);
        assert_eq!(verdict(0.975, 0.995), Verdict::Same);
        assert_eq!(verdict(0.975, 0.989), Verdict::Slower);
        assert_eq!(verdict(1.005, 1.2), Verdict::Inconclusive);
    }
}
