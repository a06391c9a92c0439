//! What can go wrong, sorted by whose move it is next.

use std::io;
use std::path::{Path, PathBuf};

use crate::record::Record;

/// A result whose error is pgoforge's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command did not finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The result was made and measured, but failed a gate and was not published.
    #[error("{}", .0.failed_gates().map(|gate| format!("gate `{}` failed: {}", gate.name, gate.detail)).collect::<Vec<_>>().join("\n"))]
    Gate(Box<Record>),
    /// The recipe or the arguments are wrong.
    #[error("{0}")]
    Usage(String),
    /// A tool is missing, or a tool, build or workload failed.
    #[error("{0}")]
    Failed(String),
    /// A file could not be read or written.
    #[error("could not {action} {}: {cause}", path.display())]
    Io {
        /// What was being done, as a verb.
        action: &'static str,
        /// The file that it was done to.
        path: PathBuf,
        /// The operating system's answer.
        cause: io::Error,
    },
    /// A signal asked pgoforge to stop.
    #[error("interrupted")]
    Interrupted,
    /// The time that the caller allowed ran out. The work so far is kept, and the same command goes on from it.
    #[error("the time limit was reached; run the same command again to go on from here")]
    OutOfTime,
}

impl Error {
    /// Says what was being attempted, ahead of why it failed.
    pub(crate) fn during(self, attempt: impl std::fmt::Display) -> Self {
        self.reword(|cause| format!("{attempt}: {cause}"))
    }

    /// Says what to do next, after why it failed.
    pub(crate) fn advise(self, remedy: impl std::fmt::Display) -> Self {
        self.reword(|cause| format!("{cause}\n{remedy}"))
    }

    pub(crate) fn reword(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Failed(cause) => Self::Failed(reword(cause)),
            Self::Usage(cause) => Self::Usage(reword(cause)),
            other => other,
        }
    }
}

/// Separates a failure that an optional step can survive from one that ends the run.
pub(crate) fn survivable<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Error::Failed(reason)) => Ok(Err(reason)),
        Err(fatal) => Err(fatal),
    }
}

/// Attaches the file and the action to an I/O error.
pub(crate) trait At<T> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.as_ref().into(), cause: cause.into() })
    }
}

macro_rules! failed {
    ($($message:tt)*) => { $crate::error::Error::Failed(format!($($message)*)) };
}
macro_rules! usage {
    ($($message:tt)*) => { $crate::error::Error::Usage(format!($($message)*)) };
}
pub(crate) use {failed, usage};
