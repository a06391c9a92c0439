//! The time that a program loses to others while it waits for a core.

use std::time::Duration;

/// What the scheduler has counted for one thread.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    ran: Duration,
    waited: Duration,
}

impl Schedule {
    /// `task` is its folder in `/proc`. A process that has ended is there until it is reaped.
    pub fn of(task: impl std::fmt::Display) -> Option<Self> {
        let text = std::fs::read_to_string(format!("/proc/{task}/schedstat")).ok()?;
        let mut times = text.split(' ').map(|field| field.parse().ok().map(Duration::from_nanos));
        Some(Self { ran: times.next()??, waited: times.next()?? })
    }
}

/// A program that has ended.
pub(super) struct Ended {
    pub wall: Duration,
    /// With its other threads and its children.
    pub cpu: Duration,
    /// Of its first thread.
    pub first: Schedule,
    /// Of the thread that holds the clock, before and after it waited for the end.
    pub watcher: [Schedule; 2],
    /// Whether it never slept, and had ended before anyone looked.
    pub was_missed: bool,
}

impl Ended {
    /// The part of its wall time that is the fault of other work on the machine. None if it has further threads
    /// or processes: their waits cannot be read, and those for each other are a cost of its own.
    pub fn stall(&self) -> Option<Duration> {
        let Schedule { ran, waited } = self.first;
        let is_alone = !ran.is_zero() && self.cpu <= ran + ran / 50 + Duration::from_micros(50);
        let (idle, late) =
            (self.wall.saturating_sub(ran), self.watcher[1].waited.saturating_sub(self.watcher[0].waited));
        is_alone.then(|| if self.was_missed { idle } else { idle.min(waited + late) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stall([wall, cpu, ran, waited, late]: [u64; 5]) -> Option<u128> {
        let ms = Duration::from_millis;
        let schedule = |ran, waited| Schedule { ran: ms(ran), waited: ms(waited) };
        let (first, watcher) = (schedule(ran, waited), [schedule(0, 7), schedule(0, 7 + late)]);
        Ended { wall: ms(wall), cpu: ms(cpu), first, watcher, was_missed: false }
            .stall()
            .map(|time| time.as_millis())
    }

    #[test]
    fn waits_for_a_core_are_taken_out_and_sleep_and_threads_are_not() {
        assert_eq!(stall([115, 36, 36, 75, 4]), Some(79));
        assert_eq!(stall([115, 36, 36, 0, 0]), Some(0));
        assert_eq!(stall([115, 144, 36, 75, 0]), None);
    }
}
