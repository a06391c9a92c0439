//! What the report says of training: what it misses, and what it could do without. None of it reaches the build.

use std::path::Path;
use std::time::Duration;

use super::basis::Basis;
use crate::builder::Built;
use crate::error::Result;
use crate::profile::coverage::{Shares, is_slow};
use crate::profile::{Counts, Folders, Part, Profile};
use crate::record::{ProfileFacts, Redundant};
use crate::workload::Workload;

/// Each workload's own counts. The held-out ones are never merged into the profile.
pub struct Counted {
    pub train: Vec<Part>,
    pub held_out: Vec<Part>,
    pub instrumented: Built,
    /// Of these counts, without those of any second round.
    pub merged: Profile,
}

impl Counted {
    /// Fills in `facts` on the merged profile, whose counts are `trained`.
    pub fn advise(
        &self,
        basis: &Basis<'_>,
        trained: &Counts,
        read: impl Fn(&Path) -> Result<Counts>,
        facts: &mut ProfileFacts,
    ) -> Result<()> {
        let (mut shares, workloads) = (Shares::of(trained), &basis.workloads.train);
        let folders = Folders::new(&basis.toolchain.profiler, self.instrumented.sources(), basis.store);
        if !self.held_out.is_empty() {
            let held_out = self.held_out.iter().map(|part| Ok((part.name.as_str(), read(&part.data)?)));
            let (coverage, untrained, functions) =
                shares.cover(&held_out.collect::<Result<Vec<_>>>()?, |function| folders.of(function));
            (facts.coverage, facts.untrained, facts.untrained_functions) =
                (Some(coverage), Some(untrained), functions);
        }

        let whole: Duration = workloads.iter().flat_map(Workload::generic_times).sum();
        let mut slow = Vec::new();
        for (index, times) in workloads.iter().map(Workload::generic_times).enumerate() {
            slow.extend((workloads.len() > 1).then(|| (times.iter().sum(), index, None)));
            slow.extend(times.iter().enumerate().map(|(case, time)| (*time, index, Some(case))));
        }
        slow.retain(|(time, ..)| is_slow(*time, whole));
        slow.sort_by_key(|(time, ..)| std::cmp::Reverse(*time));
        // Each is taken out before the next is tried, so that of two alike only one is named.
        let mut dropped = Vec::new();
        for (time, index, case) in slow {
            let part = &self.train[index];
            let data = case.map_or(Some(part.data.clone()), |case| part.of_case(case));
            let Some(data) = data.filter(|_| !dropped.contains(&(index, None))) else { continue };
            let work = read(&data)?;
            let share = self.merged.workloads[index].share * work.total() as f64 / part.total as f64;
            if let Some(rest) = shares.without(&work, share) {
                let name =
                    case.map_or(format!("workload `{}`", part.name), |case| workloads[index].describe(case));
                facts.redundant.push(Redundant { name, time: time.div_duration_f64(whole) });
                dropped.push((index, case));
                shares = rest;
            }
        }
        Ok(())
    }
}
