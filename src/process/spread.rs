//! Spreading work over threads.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Cancel;
use crate::error::Result;

/// `work` for each index below `count`, in order. Starts nothing more after an error, and gives the error of the lowest index.
pub fn spread<T: Send>(
    count: usize,
    threads: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let take_turns = || {
        while let Some(index) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < count) {
            let result = work(index);
            if result.is_err() {
                next.store(count, Ordering::Relaxed);
            }
            results.lock().expect("no holder panics").push((index, result));
        }
    };
    let cancel = Cancel::current();
    std::thread::scope(|scope| {
        for _ in 1..threads.min(count) {
            scope.spawn(|| cancel.over(take_turns));
        }
        take_turns();
    });
    let mut results = results.into_inner().expect("no holder panics");
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
