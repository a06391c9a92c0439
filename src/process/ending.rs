//! How a program ended.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use bytesize::ByteSize;
use nix::sys::signal::Signal;

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Status(i32),
    Signal(i32),
    OutOfTime(Duration),
    OutOfMemory(u64),
    TooMuchOutput(u64),
    Stalled(Duration),
}

impl Default for Ending {
    fn default() -> Self {
        Self::Status(0)
    }
}

impl Ending {
    pub fn is_success(self) -> bool {
        self == Self::Status(0)
    }

    /// The status as a shell gives it, unless pgoforge ended the program.
    pub fn code(self) -> Option<i32> {
        match self {
            Self::Status(code) => Some(code),
            Self::Signal(signal) => Some(128 + signal),
            _ => None,
        }
    }
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Signal(status.signal().unwrap_or(0)), Self::Status)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Status(code) => write!(out, "exited with status {code}"),
            Self::Signal(number) => {
                let name = Signal::try_from(number).map_or("a signal", Signal::as_str);
                write!(out, "was ended by {name} (status {})", 128 + number)
            }
            Self::OutOfTime(limit) => {
                write!(out, "passed its time limit of {}", humantime::format_duration(limit))
            }
            Self::Stalled(limit) => {
                write!(out, "hung: it neither worked nor printed for {}", humantime::format_duration(limit))
            }
            Self::OutOfMemory(limit) => write!(out, "passed its memory limit of {}", ByteSize(limit)),
            Self::TooMuchOutput(limit) => write!(out, "printed more than {}", ByteSize(limit)),
        }
    }
}
