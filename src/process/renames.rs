//! A series of renames that is finished even if pgoforge is killed amid it.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, renameat};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork, setsid};

/// Renames each path to its partner, in order. A child does it, out of reach of a signal to this
/// process or its group, and holds this process's file locks until it is done.
pub fn rename_all(moves: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    let spell = |path: &Path| CString::new(path.as_os_str().as_bytes());
    let moves = moves.iter().map(|(from, to)| Ok((spell(from)?, spell(to)?)));
    let moves = moves.collect::<io::Result<Vec<_>>>()?;
    // SAFETY: the child makes system calls alone. It allocates nothing, and takes no lock.
    let ForkResult::Parent { child } = unsafe { fork() }? else {
        let _ = setsid();
        let done = moves.iter().try_for_each(|(from, to)| renameat(AT_FDCWD, &**from, AT_FDCWD, &**to));
        // SAFETY: this runs none of the parent's exit handlers.
        unsafe { nix::libc::_exit(done.map_or_else(|cause| cause as i32, |()| 0)) }
    };
    loop {
        return match waitpid(child, None) {
            Err(Errno::EINTR) => continue,
            Ok(WaitStatus::Exited(_, 0)) => Ok(()),
            Ok(WaitStatus::Exited(_, cause)) => Err(io::Error::from_raw_os_error(cause)),
            Ok(_) => Err(io::ErrorKind::Interrupted.into()),
            Err(cause) => Err(cause.into()),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rename_that_fails_ends_the_series_and_gives_its_cause() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        std::fs::write(at("a"), "").unwrap();
        let moves = [("a", "b"), ("b", "c"), ("a", "d"), ("c", "e")].map(|(from, to)| (at(from), at(to)));
        assert_eq!(rename_all(&moves).unwrap_err().kind(), io::ErrorKind::NotFound);
        assert!(at("c").exists() && !at("e").exists());
    }
}
