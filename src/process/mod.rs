//! The only code that starts programs: process groups, signals, limits, logs and resource use.

mod budget;
mod complete;
mod ending;
mod host;
mod log;
mod orphans;
mod renames;
mod running;
mod secrets;
mod spread;
mod stall;
mod supervisor;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::Result;

pub use budget::Need;
pub use ending::Ending;
pub use host::{
    cores, free_memory, gives_huge_pages, is_disk_full, is_root, machine, own_output_files, read_anew,
    without_huge_pages,
};
pub use log::{Log, tail};
pub use orphans::{RUN_FOLDER, end_daemons, end_orphans, owner};
pub use renames::rename_all;
pub use running::{Outcome, Signal};
pub use secrets::{conceal, mask, redact};
pub use spread::spread;
pub use supervisor::{Cancel, check_interrupt, stop_on_signals};

/// Bounds on one program and everything that it starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub time: Option<Duration>,
    /// Resident bytes. An address-space limit would stop allocators that reserve generously.
    pub memory: Option<u64>,
    /// Bytes on standard output and standard error together.
    pub output: Option<u64>,
}

#[derive(Clone, Debug)]
enum Variable {
    Shown(OsString),
    /// Not worth showing.
    Hidden(OsString),
    /// The user's own, which may be a secret.
    Secret(OsString),
    Removed,
}

/// A command, ready to be shown or run.
#[derive(Clone, Debug)]
pub struct Cmd {
    program: OsString,
    args: Vec<OsString>,
    folder: Option<PathBuf>,
    env: BTreeMap<OsString, Variable>,
    stdin: Option<PathBuf>,
    limits: Limits,
    has_usual_umask: bool,
    /// The shim that measures memory, and the file that it reports to.
    launcher: Option<(PathBuf, PathBuf)>,
}

impl Cmd {
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            folder: None,
            env: BTreeMap::new(),
            stdin: None,
            limits: Limits::default(),
            has_usual_umask: false,
            launcher: None,
        }
    }

    /// The first word is the program.
    pub fn from_words(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let mut words = words.into_iter().map(Into::into);
        Self::new(words.next().unwrap_or_default()).args(words)
    }

    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds `flag` and `path` as one argument.
    pub fn path_arg(self, flag: &str, path: impl AsRef<Path>) -> Self {
        self.arg(format!("{flag}{}", path.as_ref().display()))
    }

    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), Variable::Shown(value.into()));
        self
    }

    /// Sets variables that are not shown with the command.
    pub fn hidden_env<K: Into<OsString>, V: Into<OsString>>(
        mut self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let hide = |(name, value): (K, V)| (name.into(), Variable::Hidden(value.into()));
        self.env.extend(variables.into_iter().map(hide));
        self
    }

    /// As [`Cmd::hidden_env`], and an error also masks the values where the program printed them.
    pub fn secret_env<K: Into<OsString>, V: Into<OsString>>(
        mut self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        self.env
            .extend(variables.into_iter().map(|(name, value)| (name.into(), Variable::Secret(value.into()))));
        self
    }

    pub fn without_env(mut self, name: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), Variable::Removed);
        self
    }

    /// Puts `folder` first on the command's PATH.
    pub fn first_on_path(self, folder: &Path) -> Self {
        let mut path = OsString::from(folder);
        path.push(":");
        path.push(self.search_path());
        self.hidden_env([("PATH", path)])
    }

    pub fn stdin(mut self, file: Option<PathBuf>) -> Self {
        self.stdin = file;
        self
    }

    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Makes the modes of what the command writes the same for every user.
    pub fn usual_umask(mut self) -> Self {
        self.has_usual_umask = true;
        self
    }

    pub fn deadline(self, time: Duration) -> Self {
        self.limits(Limits { time: Some(time), ..Limits::default() })
    }

    /// Starts the command through the shim at `launcher`, for an exact peak memory.
    pub fn launched_by(mut self, launcher: &Path, report: PathBuf) -> Self {
        self.launcher = Some((launcher.into(), report));
        self
    }

    fn secrets(&self) -> Vec<(String, String)> {
        let secret = |(name, variable): (&OsString, &Variable)| match variable {
            Variable::Secret(value) => Some((name.to_string_lossy().into(), value.to_string_lossy().into())),
            _ => None,
        };
        self.env.iter().filter_map(secret).collect()
    }

    /// `text` without this command's secrets.
    pub fn mask(&self, text: &str) -> String {
        secrets::mask_with(text, &self.secrets()).into()
    }

    /// Overwrites the secrets that this command printed to `log`, from `start` on.
    pub fn scrub(&self, log: &Path, start: u64) -> Result<()> {
        secrets::scrub(log, start, &self.secrets())
    }

    fn search_path(&self) -> OsString {
        match self.env.get(OsStr::new("PATH")) {
            Some(Variable::Shown(path) | Variable::Hidden(path) | Variable::Secret(path)) => path.clone(),
            _ => std::env::var_os("PATH").unwrap_or_default(),
        }
    }
}

/// The command as it could be typed into a shell.
impl fmt::Display for Cmd {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |word: &OsString| shell_words::quote(&mask(&word.to_string_lossy())).into_owned();
        for (name, variable) in &self.env {
            if let Variable::Shown(value) = variable {
                write!(out, "{}={} ", name.display(), quote(value))?;
            }
        }
        let words: Vec<_> = [&self.program].into_iter().chain(&self.args).map(quote).collect();
        out.write_str(&words.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sh(script: &str) -> Cmd {
        Cmd::new("sh").args(["-c", script])
    }

    #[test]
    fn a_failure_gives_the_command_status_and_last_lines() {
        let error = sh("echo broken >&2; exit 7").read().unwrap_err().to_string();
        assert!(error.contains("status 7") && error.contains("| broken"), "{error}");
        assert!(error.contains("command: sh -c"), "{error}");
    }

    #[test]
    fn a_time_limit_ends_children_that_left_the_process_group() {
        let folder = tempfile::tempdir().unwrap();
        let cmd = sh("setsid sleep 600 & echo $! > pid; wait").folder(folder.path());
        let error = cmd.deadline(Duration::from_millis(300)).read().unwrap_err();
        assert!(error.to_string().contains("time limit"), "{error}");
        let pid = std::fs::read_to_string(folder.path().join("pid")).unwrap();
        let alive = || {
            let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
            stat.is_ok_and(|stat| !stat.contains(") Z"))
        };
        let gone = (0..100).any(|_| {
            std::thread::sleep(Duration::from_millis(20));
            !alive()
        });
        assert!(gone);
    }

    #[test]
    fn endless_output_and_memory_are_stopped() {
        let limits = Limits { output: Some(1 << 20), ..Limits::default() };
        let error = Cmd::new("yes").limits(limits).read().unwrap_err();
        assert!(error.to_string().contains("printed more than"), "{error}");
        let limits = Limits { memory: Some(32 << 20), ..Limits::default() };
        let error = sh("head -c 2G /dev/zero | tail").limits(limits).read().unwrap_err();
        assert!(error.to_string().contains("memory limit"), "{error}");
    }

    #[test]
    fn secrets_are_not_shown() {
        let cmd = Cmd::new("git").arg("https://me:hunter2@example.org/a?token=hunter2");
        let shown = cmd.hidden_env([("TOKEN", "hunter2")]).to_string();
        assert!(!shown.contains("hunter2") && shown.contains("example.org/a"), "{shown}");
        let error = sh("echo $TOKEN >&2; false").secret_env([("TOKEN", "correct horse")]).read().unwrap_err();
        assert!(error.to_string().ends_with("| $TOKEN"), "{error}");
    }
}
