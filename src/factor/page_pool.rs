//! A pool in front of `mmap`, for programs whose allocator never calls `malloc`. Zig's do not.

use std::fmt;
use std::path::Path;

use super::kind::{Choice, Effect, Factor, FinalBuild, INVASIVE, Offer, PageUse, Program, Unfit, c_compiler};
use crate::builder::Project;
use crate::error::Result;
use crate::recipe::{Optimize, Recipe, System};
use crate::toolchain::elf;

const KEY: &str = "page-pool";
const SOURCE: &str = include_str!("page_pool.c");
const LINK_FLAG: &str =
    "-Wl,--wrap=mmap,--wrap=mmap64,--wrap=munmap,--wrap=mremap,--wrap=mprotect,--wrap=madvise";

struct PagePool;

pub(super) fn offer(optimize: &Optimize) -> Offer {
    Offer::of((KEY, "off"), "the page pool", [(PagePool, optimize.page_pool)])
}

impl fmt::Display for PagePool {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(KEY)
    }
}

impl Factor for PagePool {
    fn risk(&self) -> f64 {
        INVASIVE
    }

    fn page_use(&self) -> PageUse {
        PageUse::Prefers(None)
    }

    fn concerns(&self, _: &Recipe, project: &Project, _: Option<&Path>) -> bool {
        project.system == System::Zig
    }

    fn precondition(&self, _: &FinalBuild<'_>, program: &Program<'_>) -> Result<Option<Unfit>> {
        let through_libc =
            elf::find_symbol(&program.path, |name, is_defined| !is_defined && name == "munmap");
        Unfit::unless(through_libc.is_some(), "the program does not map memory through a shared libc")
    }

    fn apply(
        &self,
        build: &FinalBuild<'_>,
        programs: &[Program<'_>],
        _: &[Choice],
        effect: &mut Effect,
    ) -> Result<()> {
        let object = c_compiler(build.project)?.object(SOURCE, &[], build.store)?;
        effect.edit_each(programs, |edit| {
            edit.first.push(object.clone());
            edit.flags.push(LINK_FLAG.into());
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Cmd;
    use crate::store::files;

    /// Four threads map, grow, trim and free at random. Each block must start zeroed, and keep what was written to it.
    const USER: &str = r#"
        #define _GNU_SOURCE
        #include <assert.h>
        #include <pthread.h>
        #include <stdlib.h>
        #include <string.h>
        #include <sys/mman.h>
        static char *map(size_t size) { return mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
        static void holds(char *block, size_t size, char mark) { for (size_t i = 0; i < size; i += 509) assert(block[i] == mark); }
        static void *churn(void *number) {
            unsigned seed = (size_t)number;
            char *blocks[16] = {0};
            size_t sizes[16] = {0};
            for (int turn = 0; turn < 4000; turn++) {
                size_t i = rand_r(&seed) % 16, size = 4096 * (1 + rand_r(&seed) % (turn % 50 ? 20 : 400)), kept = 0;
                char mark = 1 + i + 16 * (size_t)number;
                if (!blocks[i]) {
                    blocks[i] = map(size);
                } else if (turn % 3) {
                    kept = sizes[i] < size ? sizes[i] : size;
                    blocks[i] = mremap(blocks[i], sizes[i], size, MREMAP_MAYMOVE);
                } else {
                    holds(blocks[i], sizes[i], mark);
                    assert(!munmap(blocks[i], 4096) && (sizes[i] == 4096 || !munmap(blocks[i] + 4096, sizes[i] - 4096)));
                    blocks[i] = 0;
                    continue;
                }
                holds(blocks[i], kept, mark);
                holds(blocks[i] + kept, size - kept, 0);
                memset(blocks[i], mark, sizes[i] = size);
            }
            return 0;
        }
        int main(void) {
            char *first = map(4096);
            assert((size_t)first % (2 << 20) == 0 && !munmap(first, 4096) && map(4096) == first);
            pthread_t threads[4];
            for (size_t i = 0; i < 4; i++) pthread_create(threads + i, 0, churn, (void *)i);
            for (size_t i = 0; i < 4; i++) pthread_join(threads[i], 0);
            assert(!mprotect(first, 4096, PROT_NONE) && !munmap(first, 4096));
            churn(0);
        }"#;

    #[test]
    fn pooled_pages_behave_as_the_kernels_do() {
        let folder = tempfile::tempdir().unwrap();
        files::write(&folder.path().join("pool.c"), SOURCE).unwrap();
        files::write(&folder.path().join("user.c"), USER).unwrap();
        let cc = Cmd::new("cc").args(["-O1", "-Wall", "-Werror", "-pthread", "user.c", "pool.c", LINK_FLAG]);
        cc.folder(folder.path()).read().unwrap();
        assert!(Cmd::new(folder.path().join("a.out")).read().unwrap().is_empty());
    }
}
