//! Starting one program in a process group of its own, and reaping it.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::signal::killpg;
use nix::unistd::Pid;

use super::ending::Ending;
use super::stall::{Ended, Schedule};
use super::supervisor::{self, Watch};
use super::{Cmd, Variable, orphans};
use crate::error::{At, Result, failed};

pub use nix::sys::signal::Signal;

/// What one run of a program did and used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub ending: Ending,
    pub wall: Duration,
    pub cpu: Duration,
    /// The part of `wall` that it spent waiting for a core that others held, where that can be told.
    pub stall: Option<Duration>,
    /// Peak resident bytes. Without a launcher, never less than pgoforge's own.
    pub memory: u64,
}

/// A started program. Dropping it ends the program's whole group.
pub struct Running {
    handle: duct::Handle,
    group: Pid,
    began: Instant,
    watch: Arc<Watch>,
    report: Option<PathBuf>,
}

impl Cmd {
    /// Starts the command with its output going to these files.
    pub fn start(&self, stdout: File, stderr: File) -> Result<Running> {
        supervisor::check_interrupt()?;
        let found = self.locate()?;
        let program =
            if self.program.as_encoded_bytes().contains(&b'/') { self.program.clone() } else { found.into() };
        let mut expression = match &self.launcher {
            Some((launcher, report)) => {
                let front = [report.as_os_str(), program.as_os_str()];
                duct::cmd(launcher, front.into_iter().chain(self.args.iter().map(AsRef::as_ref)))
            }
            None => duct::cmd(&program, &self.args),
        };
        expression = expression.env(orphans::OWNER, orphans::owner());
        for (name, variable) in &self.env {
            expression = match variable {
                Variable::Shown(value) | Variable::Hidden(value) | Variable::Secret(value) => {
                    expression.env(name, value)
                }
                Variable::Removed => expression.env_remove(name),
            };
        }
        let (folder, has_usual_umask) = (self.folder.clone(), self.has_usual_umask);
        let stdin = self.stdin.as_deref().unwrap_or(Path::new("/dev/null"));
        let streams = [&stdout, &stderr].map(File::try_clone).into_iter().flatten().collect();
        let began = Arc::new(Mutex::new(Instant::now()));
        let clock = Arc::clone(&began);
        let expression = expression
            .stdin_file(File::open(stdin).at("read", stdin)?)
            .stdout_file(stdout)
            .stderr_file(stderr)
            .unchecked()
            .before_spawn(move |command| {
                // duct's own `dir` makes `./configure` absolute, and such scripts act on their `$0`.
                folder.iter().for_each(|folder| _ = command.current_dir(folder));
                command.process_group(0);
                if has_usual_umask {
                    let set = || {
                        nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
                        Ok(())
                    };
                    // SAFETY: between the fork and the exec, this makes one system call and nothing else.
                    unsafe { command.pre_exec(set) };
                }
                *clock.lock().expect("no holder panics") = Instant::now();
                Ok(())
            });
        let handle = start_when_free(&expression)
            .map_err(|cause| failed!("could not start {}: {cause}", program.display()))?;
        let group = Pid::from_raw(handle.pids()[0] as i32);
        let began = *began.lock().expect("no holder panics");
        let watch = supervisor::watch(group, self.limits, streams);
        let report = self.launcher.as_ref().map(|(_, report)| report.clone());
        Ok(Running { handle, group, began, watch, report })
    }

    fn locate(&self) -> Result<PathBuf> {
        let folder = std::path::absolute(self.folder.as_deref().unwrap_or(".".as_ref()));
        which::which_in(&self.program, Some(self.search_path()), folder.unwrap_or_default()).map_err(|_| {
            let place = if self.program.as_encoded_bytes().contains(&b'/') { "" } else { " on PATH" };
            failed!("there is no program `{}`{place}\n  command: {self}", self.program.display())
        })
    }
}

/// A program that was just written is busy until every thread that forked meanwhile has exec'd.
fn start_when_free(expression: &duct::Expression) -> io::Result<duct::Handle> {
    for _ in 0..50 {
        match expression.start() {
            Err(busy) if busy.kind() == io::ErrorKind::ExecutableFileBusy => {
                std::thread::sleep(Duration::from_millis(10));
            }
            started => return started,
        }
    }
    expression.start()
}

impl Running {
    /// Sends `signal` to the whole group, and kills what is left of it after `grace`.
    pub fn stop(&self, signal: Signal, grace: Duration) {
        let _ = killpg(self.group, signal);
        self.watch.kill_after(grace);
    }

    pub fn has_ended(&self) -> bool {
        self.peek(libc::WNOHANG).is_some()
    }

    pub fn wait(self) -> Result<Outcome> {
        let (had_ended, before) = (self.has_ended(), Schedule::of("thread-self"));
        let (status, usage) = self.peek(0).ok_or_else(|| failed!("lost track of a child process"))?;
        let wall = self.began.elapsed();
        supervisor::check_interrupt()?;
        let seconds = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        let (status, kibibytes) = self.launcher_report().unwrap_or((status, usage.ru_maxrss as u64));
        let cpu = seconds(usage.ru_utime) + seconds(usage.ru_stime);
        let stall = || {
            let (first, watcher) = (Schedule::of(self.group)?, [before?, Schedule::of("thread-self")?]);
            // Its exit counts as one sleep.
            Ended { wall, cpu, first, watcher, was_missed: had_ended && usage.ru_nvcsw <= 1 }.stall()
        };
        Ok(Outcome {
            ending: self.watch.breach().unwrap_or(status.into()),
            wall,
            cpu,
            stall: stall(),
            memory: kibibytes * 1024,
        })
    }

    fn launcher_report(&self) -> Option<(ExitStatus, u64)> {
        let report = fs::read_to_string(self.report.as_ref()?).ok()?;
        let (status, kibibytes) = report.split_once(' ')?;
        Some((ExitStatus::from_raw(status.parse().ok()?), kibibytes.parse().ok()?))
    }

    /// Waits without reaping, so that the group's id cannot be reused before the group is ended.
    /// Linux's own `waitid`, unlike libc's, also gives the resource use.
    fn peek(&self, flags: i32) -> Option<(ExitStatus, libc::rusage)> {
        let flags = libc::WEXITED | libc::WNOWAIT | flags;
        loop {
            // SAFETY: both structures are plain data, for which zero is valid, and outlive the call.
            // The fields read are those that the kernel fills for a child.
            let (result, pid, code, value, usage) = unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                let mut usage: libc::rusage = std::mem::zeroed();
                let id = self.group.as_raw();
                let result = libc::syscall(libc::SYS_waitid, libc::P_PID, id, &mut info, flags, &mut usage);
                (result, info.si_pid(), info.si_code, info.si_status(), usage)
            };
            if result == 0 {
                let raw = if code == libc::CLD_EXITED { value << 8 } else { value };
                return (pid != 0).then(|| (ExitStatus::from_raw(raw), usage));
            }
            if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return None;
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = killpg(self.group, Signal::SIGKILL);
        supervisor::release(&self.watch);
        let _ = self.handle.wait();
    }
}
