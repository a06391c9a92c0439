//! File locks that say who holds them.

use std::fs::{self, File, TryLockError};
use std::io::{Seek, Write};
use std::path::Path;
use std::time::Duration;

use crate::error::{At, Result};
use crate::process::{self, check_interrupt};
use crate::record::Events;

/// Takes the lock on `path`, saying who holds it if that means waiting.
pub fn lock(path: &Path, events: &Events) -> Result<File> {
    Ok(lock_after(path, events)?.0)
}

/// Also gives the earlier holder, unless that one took its name out.
pub(super) fn lock_after(path: &Path, events: &Events) -> Result<(File, Option<String>)> {
    let open = File::options().read(true).write(true).create(true).truncate(false).open(path);
    let mut file = open.at("open", path)?;
    let mut told = false;
    loop {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(cause)) => return Err(cause).at("lock", path),
            Err(TryLockError::WouldBlock) if !told => {
                let holder = fs::read_to_string(path).unwrap_or_default();
                let folder = path.parent().unwrap_or(path).display();
                events.say(format!(
                    "waiting for process {}, which holds the lock on {folder}",
                    holder.split(' ').next().unwrap_or_default().trim_start_matches('0')
                ));
                told = true;
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(50)),
        }
        check_interrupt()?;
    }
    let earlier = fs::read_to_string(path).ok().filter(|owner| !owner.is_empty());
    (file.set_len(0).and_then(|()| file.rewind()))
        .and_then(|()| write!(file, "{}", process::owner()))
        .at("write", path)?;
    Ok((file, earlier))
}
