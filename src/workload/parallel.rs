//! Running untimed work on every core.

use std::sync::{Condvar, Mutex};

use super::Workload;
use crate::error::Result;
use crate::process::{cores, spread};

/// Workloads and their cases are both spread over threads; this keeps the runs to one for each core.
static BUSY: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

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
        let limit = cores();
        spread(self.cases.len(), if self.is_serial() { 1 } else { limit }, |index| {
            let count = BUSY.0.lock().expect("no holder panics");
            *BUSY.1.wait_while(count, |count| *count >= limit).expect("no holder panics") += 1;
            let result = work(index);
            *BUSY.0.lock().expect("no holder panics") -= 1;
            BUSY.1.notify_one();
            result
        })
    }
}
