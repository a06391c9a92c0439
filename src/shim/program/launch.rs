//! Measures a workload's peak memory.
//!
//! Linux never reports a child's peak as lower than its parent's when the child began. The shim is
//! a far smaller parent than pgoforge, or than a program that uses the library.

use std::ffi::{OsString, c_int, c_long};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::{fs, io};

const RUSAGE_CHILDREN: c_int = -1;
/// `struct rusage` is 18 longs, and `ru_maxrss` follows two `timeval`s.
const MAXRSS: usize = 4;

unsafe extern "C" {
    fn getrusage(who: c_int, usage: *mut [c_long; 18]) -> c_int;
}

/// The arguments are a report file and the command. The report is the raw wait status, then KiB.
pub fn run(args: &[OsString]) -> io::Result<ExitStatus> {
    let [report, program, args @ ..] = args else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let status = Command::new(program).args(args).status()?;
    let mut usage = [0; 18];
    // SAFETY: the array has the size and alignment of `struct rusage`.
    unsafe { getrusage(RUSAGE_CHILDREN, &mut usage) };
    fs::write(report, format!("{} {}", status.into_raw(), usage[MAXRSS]))?;
    Ok(status)
}
