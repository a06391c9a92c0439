//! How a shim and pgoforge talk: lists of byte strings, over a socket in the shim's folder.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Become the tool, with the shim's own arguments after the given words.
pub const BECOME: &str = "become";
/// Become the tool, with the given words alone.
pub const INSTEAD: &str = "instead";
/// Run the tool, and answer with its status.
pub const RUN: &str = "run";
/// As [`RUN`], but only LLVM's list of functions goes to the file, and the rest of standard error is passed on at once.
pub const SIFT: &str = "sift";
/// Print the next two fields, and exit with the status in the third.
pub const EXIT: &str = "exit";

/// How the lines of LLVM's `-pgo-view-raw-counts=text` begin. The first names a function.
pub const RAW_COUNTS: [&str; 5] =
    ["Dump Function ", "pgo-view-raw-counts: ", "  Number of ", "  BB: ", "  Edge "];

/// Calls `open` with the socket of a folder of shims. A socket's path has to be short, and the folder's need not be.
pub fn at_socket<T>(folder: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(format!("/proc/self/fd/{}/.socket", folder.as_raw_fd()).into())
}

pub fn send(mut stream: impl Write, fields: &[OsString]) -> io::Result<()> {
    let mut bytes = (fields.len() as u32).to_le_bytes().to_vec();
    for field in fields {
        bytes.extend((field.len() as u32).to_le_bytes());
        bytes.extend(field.as_bytes());
    }
    stream.write_all(&bytes)
}

pub fn receive(mut stream: impl Read) -> io::Result<Vec<OsString>> {
    fn number(stream: &mut impl Read) -> io::Result<usize> {
        let mut bytes = [0; 4];
        stream.read_exact(&mut bytes).map(|()| u32::from_le_bytes(bytes) as usize)
    }
    let count = number(&mut stream)?;
    let field = |_| {
        let mut bytes = vec![0; number(&mut stream)?];
        stream.read_exact(&mut bytes).map(|()| OsString::from_vec(bytes))
    };
    (0..count).map(field).collect()
}
