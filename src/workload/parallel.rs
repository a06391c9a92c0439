//! Running untimed work on every core.

use super::Workload;
use crate::error::Result;
use crate::process::{Need, cores, spread};

/// `work` for each workload, in order. Serial ones wait until the others are done.
pub fn for_each_workload<'a, T: Send>(
    workloads: &[&'a Workload],
    work: impl Fn(&'a Workload) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let together = spread(workloads.len(), cores(), |index| {
        (!workloads[index].is_serial()).then(|| work(workloads[index])).transpose()
    })?;
    together
        .into_iter()
        .zip(workloads)
        .map(|(done, workload)| done.map_or_else(|| work(workload), Ok))
        .collect()
}

impl Workload {
    /// `work` for the number of each case, in order.
    pub fn for_each_case<T: Send>(&self, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
        self.for_each_case_where(false, work)
    }

    /// As [`Workload::for_each_case`], and if `alone` with no other workload's run beside it.
    pub(super) fn for_each_case_where<T: Send>(
        &self,
        alone: bool,
        work: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let threads = if alone || self.is_serial() { 1 } else { cores() };
        spread(self.cases.len(), threads, |index| in_turn(alone, || work(index)))
    }
}

/// Waits for a free core, or if `alone` for all of them.
pub(super) fn in_turn<T>(alone: bool, work: impl FnOnce() -> T) -> T {
    let _share = if alone { Need::Everything } else { Need::Core }.wait();
    work()
}
