//! What Linux says about this machine and its processes.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::prctl;
use nix::sys::statvfs::{Statvfs, statvfs};
use nix::unistd::{Pid, SysconfVar, sysconf};

use crate::record::Machine;

/// How many programs to run at once: one for each core of a container's quota, and for each GiB of its memory.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| {
        processors().min(memory_limit().map_or(usize::MAX, |limit| (limit >> 30).max(1) as usize))
    });
    *CORES
}

fn processors() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The tightest limit on this process's control group or on any above it.
fn memory_limit() -> Option<u64> {
    limit_under(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").ok()?)
}

fn limit_under(root: &Path, groups: &str) -> Option<u64> {
    let files = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((root.to_path_buf(), group, "memory.max")),
        [_, "memory", group] => Some((root.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    let files = files.flat_map(|(root, group, name)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |group| root.join(group).join(name))
    });
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// The memory that a program can take without harming others, in bytes.
pub fn free_memory() -> u64 {
    kibibytes("/proc/meminfo", "MemAvailable").into_iter().chain(memory_limit()).min().unwrap_or(u64::MAX)
}

/// A field that is given in KiB, in bytes.
fn kibibytes(file: &str, name: &str) -> Option<u64> {
    Some(field(file, name)?.trim_end_matches(" kB").parse::<u64>().ok()? << 10)
}

/// Whether so little room is left that a tool may have failed, or cut a file short, for want of it.
pub fn is_disk_full(folder: &Path) -> bool {
    let room = |facts: Statvfs| if is_root() { facts.blocks_free() } else { facts.blocks_available() } * facts.fragment_size();
    statvfs(folder).is_ok_and(|facts| facts.blocks() > 0 && room(facts) < 1 << 20)
}

/// Whether the kernel would give transparent huge pages to a program that is started now.
pub fn gives_huge_pages() -> bool {
    let mode = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    mode.is_ok_and(|mode| !mode.contains("[never]")) && prctl::get_thp_disable() == Ok(false)
}

/// Keeps huge pages from every program that is started during `work`.
pub fn without_huge_pages<T>(work: impl FnOnce() -> T) -> T {
    let has_changed = gives_huge_pages() && prctl::set_thp_disable(true).is_ok();
    let result = work();
    let _ = has_changed.then(|| prctl::set_thp_disable(false));
    result
}

/// Has the kernel read a program anew, if it will. The pieces in which it holds a file depend on how that was
/// written and on what was evicted since, and can change a short run's time by a tenth.
pub fn read_anew(program: &Path) {
    let Ok(mut file) = fs::File::open(program) else { return };
    let _ = posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
    let _ = std::io::copy(&mut file, &mut std::io::sink());
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

pub fn machine() -> Machine {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    Machine {
        cpu: field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into()),
        cores: processors(),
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
    /// Its own processor time and that of the children which it has waited for, in ticks.
    pub work: u64,
    parent: Pid,
    group: Pid,
}

impl Process {
    /// Its resident bytes, with each page that it shares counted in part. This is slow to ask for.
    pub fn proportional(&self) -> u64 {
        kibibytes(&format!("/proc/{}/smaps_rollup", self.id), "Pss:").unwrap_or(self.resident)
    }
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
        let work = fields.get(11..15)?.iter().flat_map(|ticks| ticks.parse::<u64>()).sum();
        Some(Process { id, work, parent: pid(1)?, group: pid(2)?, resident: pages * page })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_containers_memory_limit_is_the_tightest_above_it() {
        let root = tempfile::tempdir().unwrap();
        for (group, limit) in [("a", "2048\n"), ("a/b", "max\n"), ("other", "1\n")] {
            fs::create_dir_all(root.path().join(group)).unwrap();
            fs::write(root.path().join(group).join("memory.max"), limit).unwrap();
        }
        assert_eq!(limit_under(root.path(), "0::/a/b\n"), Some(2048));
        assert_eq!(limit_under(root.path(), "0::/\n"), None);
    }
}
