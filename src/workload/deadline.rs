//! How long a run may take before it counts as hung.

use std::time::Duration;

use super::{Conditions, Workload};
use crate::builder::Variant;

/// A multiple of the generic build's time, and what is added to it for a busy machine.
const OPTIMIZED: (u32, Duration) = (10, Duration::from_secs(30));
/// Threads that share counters can be a hundred times slower.
const INSTRUMENTED: (u32, Duration) = (200, Duration::from_secs(300));

impl Workload {
    /// The recipe's `timeout`, or less once the generic build has shown what this case needs.
    pub(super) fn time_limit(&self, index: usize, variant: &Variant, conditions: Conditions<'_>) -> Duration {
        let is_instrumented = conditions.is_instrumented || !conditions.collect.is_empty();
        let (multiple, added) = if is_instrumented { INSTRUMENTED } else { OPTIMIZED };
        // A binary from elsewhere may be slow by right, and how slow is what the user asks.
        let times =
            self.generic_times.get().filter(|times| times.generic != variant.digest && !self.is_for_others);
        let limit = times.and_then(|times| times.cases.get(index)).map(|time| *time * multiple + added);
        limit.map_or(Duration::MAX, |limit| Duration::from_secs(limit.as_secs())).min(self.spec.timeout.0)
    }
}
