//! Processes that outlived their parents, found by a mark in the environment that they inherited.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Every program that pgoforge starts has [`owner`] in this.
pub(super) const OWNER: &str = "PGOFORGE_OWNER";
/// Every workload has its run's folder in this.
pub const RUN_FOLDER: &str = "PGOFORGE_RUN";

/// This process's id, and what tells it from any other that has had that id.
pub fn owner() -> &'static str {
    static OWN: LazyLock<String> = LazyLock::new(|| identity(std::process::id()).unwrap_or_default());
    &OWN
}

fn identity(id: u32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    // The 22nd field is when it started.
    (fields[0] != "Z").then(|| format!("{id:07} {:0>12}", fields.get(19).unwrap_or(&"")))
}

/// Ends what an earlier pgoforge started and, being killed itself, left running. One that still runs
/// is named only by a copy of its work folder.
pub fn end_orphans(earlier: &str) {
    if earlier.split(' ').next().and_then(|id| identity(id.parse().ok()?)).is_none_or(|now| now != earlier) {
        end_marked(OWNER, |value| value == earlier);
    }
}

/// Ends the daemons of the workload runs whose folders were under `scratch` and are gone.
pub fn end_daemons(scratch: &Path) {
    end_marked(RUN_FOLDER, |folder| Path::new(folder).starts_with(scratch) && !Path::new(folder).exists());
}

fn end_marked(name: &str, is_orphan: impl Fn(&str) -> bool) {
    let marked = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let environment = fs::read(entry.path().join("environ")).ok()?;
        let mut variables =
            environment.split(|byte| *byte == 0).filter_map(|variable| str::from_utf8(variable).ok());
        let value = variables.find_map(|variable| variable.strip_prefix(name)?.strip_prefix('='))?;
        (is_orphan(value) && id != std::process::id() as i32).then(|| Pid::from_raw(id))
    };
    // One may start another between the listing and its own end.
    for _ in 0..200 {
        let orphans: Vec<_> =
            fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(marked).collect();
        if orphans.iter().filter(|orphan| kill(**orphan, Signal::SIGKILL).is_ok()).count() == 0 {
            break;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
