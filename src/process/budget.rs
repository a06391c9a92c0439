//! One budget of cores and memory, which compilers, linkers and workloads all draw on.

use std::sync::{Condvar, LazyLock, Mutex};

use super::{cores, free_memory};

static BUDGET: LazyLock<Budget> = LazyLock::new(|| Budget::new(cores(), free_memory() / 5 * 4));

/// What a job asks for.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    Core,
    /// One core and this many bytes, and as many further cores as are idle.
    Large(u64),
    /// Nothing else may run.
    Everything,
}

impl Need {
    /// Waits until the budget has room. A job that is larger than the whole budget runs alone.
    pub fn wait(self) -> Share<'static> {
        BUDGET.take(self)
    }
}

struct Budget {
    whole: Amount,
    used: Mutex<Amount>,
    freed: Condvar,
}

#[derive(Clone, Copy, Default)]
struct Amount {
    cores: usize,
    memory: u64,
}

/// A part of the budget, which is given back when this is dropped.
pub struct Share<'a> {
    budget: &'a Budget,
    taken: Amount,
    /// How many threads the job may keep busy.
    pub threads: usize,
}

impl Budget {
    fn new(cores: usize, memory: u64) -> Self {
        Self { whole: Amount { cores, memory }, used: Mutex::default(), freed: Condvar::new() }
    }

    fn take(&self, need: Need) -> Share<'_> {
        let taken = match need {
            Need::Core => Amount { cores: 1, memory: 0 },
            Need::Large(bytes) => Amount { cores: 1, memory: bytes.min(self.whole.memory) },
            Need::Everything => self.whole,
        };
        let is_full = |used: &mut Amount| {
            used.cores + taken.cores > self.whole.cores || taken.memory > self.whole.memory - used.memory
        };
        let used = self.used.lock().expect("no holder panics");
        let mut used = self.freed.wait_while(used, is_full).expect("no holder panics");
        // LTO is on one core for much of its time, so the idle cores that it is lent stay free for others.
        let threads = if matches!(need, Need::Core) { 1 } else { self.whole.cores - used.cores };
        (used.cores, used.memory) = (used.cores + taken.cores, used.memory + taken.memory);
        Share { budget: self, taken, threads }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let mut used = self.budget.used.lock().expect("no holder panics");
        (used.cores, used.memory) = (used.cores - self.taken.cores, used.memory - self.taken.memory);
        self.budget.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    fn most_at_once(need: Need) -> usize {
        let (budget, running, most) = (Budget::new(4, 100), AtomicUsize::new(0), AtomicUsize::new(0));
        let job = |_| {
            let _share = budget.take(need);
            most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(std::time::Duration::from_millis(5));
            running.fetch_sub(1, SeqCst);
            Ok(())
        };
        crate::process::spread(16, 8, job).unwrap();
        most.into_inner()
    }

    #[test]
    fn jobs_never_pass_the_cores_or_the_memory_and_one_that_is_too_large_runs_alone() {
        assert!(most_at_once(Need::Core) <= 4);
        assert!(most_at_once(Need::Large(40)) <= 2);
        assert_eq!(most_at_once(Need::Large(4000)), 1);
        assert_eq!(most_at_once(Need::Everything), 1);
    }
}
