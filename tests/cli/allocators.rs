//! An allocator is linked in only where the program stays the same program.

use crate::fixture::*;

const HEAP: &str = include_str!("programs/heap.c");
const MIMALLOC: &str = "--train {bin} --set optimize.compiler=own --set optimize.allocator=mimalloc";

fn heap_user(cc: &str) -> Project {
    let project = Project::empty();
    project.write("main.c", HEAP);
    project.write("Makefile", "app: main.c\n\t$(CC) -O2 -w -pthread -o $@ $^\n");
    project.with_env("CC", cc)
}

fn assert_misuse_aborts(project: &Project, app: &str) {
    let frees = "twice twice-apart twice-aligned twice-in-a-thread free-after-move move-after-free inside stack static";
    let script = format!(
        r#"ulimit -c 0
        ends() {{ [ "$({app} $1 $2 || echo $?)" = 134 ] || echo $1 $2; }}
        for way in {frees}; do for size in 8 40 5000 300000; do ends $way $size; done; done
        ends forged-link 40"#
    );
    assert_eq!(project.sh(&script), "");
}

/// What the linker makes of the marks in the allocator's object.
fn marks(project: &Project) -> String {
    project.sh("readelf -n .pgoforge/store/steps/*/allocator.o")
}

#[test]
fn a_c_programs_heap_is_as_protected_as_glibcs_and_fits_where_that_does() {
    let project = heap_user("gcc");
    project.run(MIMALLOC).published();
    assert!(project.sh("MIMALLOC_VERBOSE=1 dist/bin/app 2>&1").contains("mimalloc:"));
    assert_misuse_aborts(&project, "dist/bin/app");

    let limited = "ulimit -v 100000; dist/bin/app fill 80000000; ulimit -s 512; dist/bin/app";
    assert_eq!(project.sh(limited), "done\ndone");

    project.sh("make app");
    let needs = |app: &str| {
        project.sh(&format!(
            "readelf -d {app} | grep NEEDED; readelf -V {app} | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -1"
        ))
    };
    assert_eq!(needs("dist/bin/app"), needs("app"));
    assert!(!cfg!(target_arch = "x86_64") || marks(&project).contains("IBT, SHSTK"));
}

#[test]
fn on_aarch64_mimalloc_keeps_branch_protection_and_runs_with_any_page_size() {
    let project = heap_user("aarch64-linux-gnu-gcc");
    project.run(MIMALLOC).published();
    assert!(marks(&project).contains("BTI, PAC"));
    for page in [4096, 16384, 65536] {
        let app = format!("qemu-aarch64 -p {page} -L /usr/aarch64-linux-gnu dist/bin/app");
        assert_eq!(project.sh(&app), "done");
        assert!(
            project
                .sh(&format!("ulimit -c 0; {app} twice-apart 2>&1 || true"))
                .contains("mimalloc: double free")
        );
    }
}

#[test]
fn no_allocator_is_raced_where_a_plugin_or_libc_would_go_past_it() {
    let reason = |project: Project| {
        let record = project
            .run("--train {bin} --set optimize.compiler=own --set optimize.allocator=auto")
            .published();
        assert_eq!(named(&record["factors"], "mimalloc")["kept"], false);
        named(&record["factors"], "mimalloc")["reason"].to_string()
    };
    let deep = Project::empty().make();
    deep.append(
        "main.c",
        "#include <dlfcn.h>\nvoid *load(char *name) { return dlopen(name, RTLD_NOW | RTLD_DEEPBIND); }\n",
    );
    deep.append("Makefile", "CC += -rdynamic\n");
    assert!(reason(deep).contains("RTLD_DEEPBIND"));

    let hidden = Project::empty().make();
    hidden.write("exports", "{ local: *; };");
    hidden.append("Makefile", "CC += -Wl,--version-script=exports\n");
    assert!(reason(hidden).contains("hides `malloc`"));
}
