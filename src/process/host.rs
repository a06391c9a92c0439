//! What Linux says about this machine and its processes.

use std::fs;
use std::path::PathBuf;

use nix::unistd::{Pid, SysconfVar, sysconf};

use crate::record::Machine;

/// The cores that this process may use, within a container's quota.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

pub fn machine() -> Machine {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    Machine {
        cpu: field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into()),
        cores: cores(),
        system: format!("{} {}", std::env::consts::OS, release.trim()),
    }
}

/// The files that standard output and standard error were redirected to.
pub fn own_output_files() -> Vec<PathBuf> {
    ["/proc/self/fd/1", "/proc/self/fd/2"].into_iter().flat_map(fs::read_link).collect()
}

pub(super) fn ignores(signal: i32) -> bool {
    let mask = field("/proc/self/status", "SigIgn").and_then(|hex| u64::from_str_radix(&hex, 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let (_, value) = text.lines().find(|line| line.starts_with(name))?.split_once(':')?;
    Some(value.trim().into())
}

pub(super) struct Process {
    pub id: Pid,
    pub resident: u64,
    parent: Pid,
    group: Pid,
}

/// The members of a process group, and all that they started.
pub(super) fn family(group: Pid) -> Vec<Process> {
    let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as u64;
    let read = |entry: fs::DirEntry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        // The name in brackets may hold anything; the fields after it are numbered in proc(5).
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let pid = |index: usize| Some(Pid::from_raw(fields.get(index)?.parse().ok()?));
        let pages: u64 = fields.get(21)?.parse().ok()?;
        Some(Process { id, parent: pid(1)?, group: pid(2)?, resident: pages * page })
    };
    let all = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read);
    let (mut members, mut others): (Vec<_>, Vec<_>) = all.partition(|process| process.group == group);
    let mut next = 0;
    while let Some(parent) = members.get(next).map(|process| process.id) {
        members.extend(others.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    members
}
