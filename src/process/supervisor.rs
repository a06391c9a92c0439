//! One thread that holds every running program to its limits, and ends them all on a signal.

use std::cell::RefCell;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{Ending, Limits, host};
use crate::error::{At, Error, Result};

const TICK: Duration = Duration::from_millis(25);

/// No program fills memory faster than this, in bytes per second, so one that is far from its limit is left in peace.
const FASTEST_GROWTH: f64 = 8e9;

/// A tool with no time limit of its own has hung once it has neither worked nor printed for this long.
static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    let asked =
        std::env::var("PGOFORGE_PATIENCE").ok().and_then(|text| humantime::parse_duration(text.trim()).ok());
    asked.unwrap_or(Duration::from_secs(15 * 60))
});
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static WATCHES: Mutex<Vec<Arc<Watch>>> = Mutex::new(Vec::new());

thread_local! {
    static CANCEL: RefCell<Cancel> = RefCell::default();
}

/// Makes SIGINT, SIGTERM and SIGHUP end every program that pgoforge started, after which the
/// running command returns [`Error::Interrupted`].
///
/// Those programs run in process groups of their own, so a terminal's Ctrl-C does not reach them.
/// A program that uses the library should call this once, first.
pub fn stop_on_signals() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // `nohup` asks for hang-ups to be ignored.
        if signal != SIGHUP || !host::ignores(signal) {
            signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED)).at("handle", "signals")?;
        }
    }
    Ok(())
}

pub fn check_interrupt() -> Result<()> {
    if CANCEL.with_borrow(Cancel::is_due) { Err(Error::Interrupted) } else { Ok(()) }
}

/// Interrupts the programs of the threads that work under it, when told to or at a deadline.
#[derive(Clone, Default)]
pub struct Cancel {
    flags: Vec<Arc<AtomicBool>>,
    deadline: Option<Instant>,
}

impl Cancel {
    /// The one that this thread works under, for the threads that it starts.
    pub fn current() -> Self {
        CANCEL.with_borrow(Self::clone)
    }

    /// One that can be cancelled on its own, and is whenever this one is.
    pub fn nested(mut self) -> Self {
        self.flags.push(Arc::default());
        self
    }

    pub fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline: deadline.into_iter().chain(self.deadline).min(), ..self }
    }

    pub fn over<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = CANCEL.replace(self.clone());
        let result = work();
        CANCEL.set(outer);
        result
    }

    pub fn cancel(&self) {
        self.flags.last().iter().for_each(|flag| flag.store(true, Ordering::Relaxed));
    }

    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    fn is_due(&self) -> bool {
        self.flags.iter().chain([&*INTERRUPTED]).any(|flag| flag.load(Ordering::Relaxed)) || self.is_overdue()
    }
}

pub(super) struct Watch {
    group: Pid,
    began: Instant,
    limits: Limits,
    streams: Vec<File>,
    cancel: Cancel,
    kill_at: Mutex<Option<Instant>>,
    breach: Mutex<Option<Ending>>,
    looks: Mutex<Looks>,
}

/// When its processes are next to be listed, and what was last seen of them.
struct Looks {
    next: Instant,
    progress: (u64, u64),
    progressed: Instant,
}

pub(super) fn watch(group: Pid, limits: Limits, streams: Vec<File>) -> Arc<Watch> {
    static THREAD: Once = Once::new();
    THREAD.call_once(|| {
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(TICK);
                // The lock is held throughout, so no group is signalled after its release.
                held(&WATCHES).iter().for_each(|watch| watch.enforce());
            }
        });
    });
    let watch = Arc::new(Watch {
        group,
        began: Instant::now(),
        limits,
        streams,
        cancel: Cancel::current(),
        kill_at: Mutex::default(),
        breach: Mutex::default(),
        looks: Mutex::new(Looks {
            next: Instant::now() + respite(limits, 0),
            progress: (0, 0),
            progressed: Instant::now(),
        }),
    });
    held(&WATCHES).push(Arc::clone(&watch));
    watch
}

pub(super) fn release(watch: &Arc<Watch>) {
    held(&WATCHES).retain(|other| !Arc::ptr_eq(other, watch));
}

impl Watch {
    pub fn kill_after(&self, grace: Duration) {
        *held(&self.kill_at) = Some(Instant::now() + grace);
    }

    pub fn breach(&self) -> Option<Ending> {
        *held(&self.breach)
    }

    fn enforce(&self) {
        let breach = self.find_breach();
        let overdue = held(&self.kill_at).is_some_and(|time| time <= Instant::now());
        if breach.is_some() || overdue || self.cancel.is_due() {
            let mut recorded = held(&self.breach);
            *recorded = recorded.or(breach);
            // Ninja, `timeout` and daemons move children to other groups. Stopping the group
            // first keeps it from starting more while they are looked up.
            let _ = killpg(self.group, Signal::SIGSTOP);
            for process in host::family(self.group) {
                let _ = killpg(process.id, Signal::SIGKILL);
                let _ = kill(process.id, Signal::SIGKILL);
            }
            let _ = killpg(self.group, Signal::SIGKILL);
        }
    }

    fn find_breach(&self) -> Option<Ending> {
        let printed = || self.streams.iter().flat_map(File::metadata).map(|file| file.len()).sum::<u64>();
        let Limits { time, memory, output } = self.limits;
        let look = || {
            let mut looks = Some(held(&self.looks)).filter(|looks| looks.next <= Instant::now())?;
            let family = host::family(self.group);
            let resident = family.iter().map(|process| process.resident).sum();
            looks.next = Instant::now() + respite(self.limits, resident);
            let progress = (family.iter().map(|process| process.work).sum(), printed());
            if std::mem::replace(&mut looks.progress, progress) != progress {
                looks.progressed = Instant::now();
            }
            // Forked workers share most of their pages.
            let is_over = |limit: &u64| {
                resident > *limit && family.iter().map(host::Process::proportional).sum::<u64>() > *limit
            };
            let has_hung = time.is_none() && looks.progressed.elapsed() > *PATIENCE;
            memory.filter(is_over).map(Ending::OutOfMemory).or(has_hung.then_some(Ending::Stalled(*PATIENCE)))
        };
        (time.filter(|limit| self.began.elapsed() > *limit).map(Ending::OutOfTime))
            .or_else(|| output.filter(|limit| printed() > *limit).map(Ending::TooMuchOutput))
            .or_else(look)
    }
}

fn respite(limits: Limits, resident: u64) -> Duration {
    let until_full = limits
        .memory
        .map(|limit| Duration::from_secs_f64(limit.saturating_sub(resident) as f64 / FASTEST_GROWTH));
    until_full.unwrap_or(Duration::MAX).min(*PATIENCE / 4)
}

fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}
