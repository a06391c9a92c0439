//! The gates that a benchmark answers.

use crate::recipe::Gates;
use crate::record::{Comparison, Gate};
use crate::report::{bytes, percent};

/// Passes unless some workload or program is shown to be more than `most` slower than with `other`.
pub fn keeps_up(gate: &str, comparison: &Comparison, other: &str, most: f64) -> Gate {
    const REMEDY: &str =
        "Train on work of that kind, time it on a calmer machine, or raise `gate.max-slowdown`.";
    let (name, limit) = (&comparison.candidate, percent(most));
    let faults = comparison.results().filter(|result| result.speedup.slower_than(most)).map(|result| {
        format!(
            "{name} runs `{}` at {} the speed of {other}, more than {limit} slower",
            result.name, result.speedup
        )
    });
    let passed = format!("no workload is shown to be more than {limit} slower with {name} than with {other}");
    Gate::new(gate, &faults.collect::<Vec<_>>(), REMEDY, passed)
}

pub fn slowdown(limits: &Gates, comparison: &Comparison) -> Gate {
    keeps_up("slowdown", comparison, "the baseline", limits.max_slowdown.0)
}

/// Those on speed and memory that the recipe sets.
pub fn asked(limits: &Gates, comparison: &Comparison) -> Vec<Gate> {
    let name = &comparison.candidate;
    let speedup = limits.min_speedup.map(|least| {
        const REMEDY: &str =
            "Widen the training, raise `measure.time` to narrow the interval, or lower `gate.min-speedup`.";
        let fault = (comparison.speedup.low < least.0).then(|| {
            format!("{name} runs at {}, and is not shown to reach {}x", comparison.speedup, least.0)
        });
        Gate::new("speedup", fault.as_slice(), REMEDY, format!("at least {}x", least.0))
    });
    let memory = limits.max_memory_growth.map(|growth| {
        const REMEDY: &str = "Lower `optimize.memory-budget`, or raise `gate.max-memory-growth`.";
        let large = comparison
            .workloads
            .iter()
            .filter(|own| own.candidate.memory > growth.limit(own.baseline.memory));
        let faults = large.map(|workload| {
            let (used, limit) =
                (bytes(workload.candidate.memory), bytes(growth.limit(workload.baseline.memory)));
            format!("{name} takes {used} in workload `{}`, past the limit of {limit}", workload.name)
        });
        Gate::new(
            "memory",
            &faults.collect::<Vec<_>>(),
            REMEDY,
            "every workload's peak memory is within its limit",
        )
    });
    speedup.into_iter().chain(memory).collect()
}
