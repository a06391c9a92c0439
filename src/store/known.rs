//! What is known of files that have not changed since they were last read.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use super::files::{self, Stamp};

/// A file's stamp, unless it is so fresh that another write could leave its times the same.
pub fn settled_stamp(path: &Path) -> Option<Stamp> {
    let is_settled = |stamp: &Stamp| {
        // Where times have no fractions, the clock moves in steps of up to two seconds.
        let tick = Duration::from_millis(if stamp.5 == 0 { 2000 } else { 20 });
        files::changed_at(stamp).elapsed().is_ok_and(|age| age > tick)
    };
    files::stamp(path).filter(is_settled)
}

/// An answer for each file, which lasts as long as the file stays as it is.
pub struct Known<T>(Mutex<HashMap<PathBuf, (Stamp, T)>>);

impl<T> Default for Known<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Known<T> {
    pub fn get(&self, path: &Path, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let Some(stamp) = settled_stamp(path) else { return read() };
        let all = || self.0.lock().expect("no holder panics");
        if let Some((_, answer)) = all().get(path).filter(|(then, _)| *then == stamp) {
            return Some(answer.clone());
        }
        let answer = read()?;
        all().insert(path.into(), (stamp, answer.clone()));
        Some(answer)
    }
}
