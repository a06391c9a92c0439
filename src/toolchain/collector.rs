//! Settings for the Boehm collector, linked into a program that uses it.

use std::path::{Path, PathBuf};

use super::{CCompiler, elf};
use crate::error::Result;
use crate::recipe::Collector;
use crate::store::Store;

const SOURCE: &str = include_str!("collector.c");
pub const LINK_FLAG: &str = "-Wl,--wrap=GC_init";

/// From less memory to more. The last asks whether marking in parallel pays.
pub const CANDIDATES: [Collector; 5] = [
    Collector { heap: 0, divisor: 1, markers: 0 },
    Collector { heap: 64 << 20, divisor: 1, markers: 0 },
    Collector { heap: 192 << 20, divisor: 1, markers: 0 },
    Collector { heap: 1 << 30, divisor: 1, markers: 0 },
    Collector { heap: 192 << 20, divisor: 1, markers: 1 },
];

/// Whether an unstripped program starts the Boehm collector.
pub fn is_used_by(program: &Path) -> bool {
    elf::find_symbol(program, |name, _| name == "GC_init").is_some()
}

pub fn object(settings: Collector, huge_pages: bool, cc: &CCompiler, store: &Store) -> Result<PathBuf> {
    let Collector { heap, divisor, markers } = settings;
    let defines = [
        format!("-DHEAP={}", heap >> 20),
        format!("-DDIVISOR={divisor}"),
        format!("-DMARKERS={markers}"),
        format!("-DHUGE_PAGES={}", u8::from(huge_pages)),
    ];
    cc.object(SOURCE, &defines, store)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Cmd;
    use crate::store::files;

    /// Prints the heap that it is asked for, in MiB.
    const COLLECTOR: &str = r#"
        #include <stdio.h>
        void *GC_least_plausible_heap_addr, *GC_greatest_plausible_heap_addr;
        void __real_GC_init(void) {}
        void __wrap_GC_init(void);
        void GC_set_free_space_divisor(size_t divisor) {}
        size_t GC_get_heap_size(void) { return 0; }
        int GC_expand_hp(size_t bytes) { return printf("%zu", bytes >> 20); }
        int main(void) { __wrap_GC_init(); }"#;

    #[test]
    fn the_heap_is_an_eighth_of_the_tightest_cgroup_limit() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| files::write(&folder.path().join(name), text).unwrap();
        write("settings.c", SOURCE);
        write("collector.c", COLLECTOR);
        let defines = ["-DHEAP=64", "-DDIVISOR=1", "-DMARKERS=0", "-DHUGE_PAGES=0", "-DPROCESS=\".\""];
        let cc = Cmd::new("cc").args(["-Wall", "-Werror", "settings.c", "collector.c"]).args(defines);
        cc.folder(folder.path()).read().unwrap();
        let mebibytes = |count: u64| format!("{}\n", count << 20);
        write("v2/jobs/memory.max", &mebibytes(160));
        write("v2/jobs/one/memory.max", "max\n");
        write("v2/jobs/one/step/memory.max", &mebibytes(320));
        write("v2/jobs/two/memory.high", &mebibytes(80));
        write("v1/step/memory.stat", &format!("cache 7\nhierarchical_memory_limit {}", mebibytes(240)));
        let mounts = [
            "1 0 8:1 / / rw - ext4 /dev/root rw",
            "2 1 0:2 / v2 rw shared:4 - cgroup2 cgroup2 rw",
            "3 1 0:3 /box cpu rw - cgroup cgroup rw,cpu",
            "4 1 0:4 /box v1 rw - cgroup cgroup rw,memory\n",
        ];
        write("mountinfo", &mounts.join("\n"));
        for (groups, heap) in [
            ("0::/jobs/one/step\n", "20"),
            ("0::/jobs/two\n", "10"),
            ("0::/\n", "64"),
            ("5:cpu:/box\n4:memory:/box/step\n0::/jobs/two\n", "30"),
            ("4:memory:/boxes/step\n", "64"),
            ("", "64"),
        ] {
            write("cgroup", groups);
            let program = Cmd::new(folder.path().join("a.out")).folder(folder.path());
            assert_eq!(program.read().unwrap(), heap, "{groups}");
        }
    }
}
