//! BOLT's output is the same program, also after a distribution's tools have been over it.

use crate::fixture::*;

const BOLT: &str = "--set optimize.bolt=on --set optimize.compiler=own";

/// What packaging does to the file `$f`.
const TREATMENTS: [&str; 8] = [
    "true",
    "strip $f",
    "strip --remove-section=.comment --remove-section=.note --strip-unneeded $f",
    "objcopy --only-keep-debug $f debug; strip -g $f; objcopy --add-gnu-debuglink=debug $f",
    "llvm-strip-14 $f",
    "llvm-strip-22 $f",
    "patchelf --set-rpath '$ORIGIN/../lib:/a/folder/whose/name/is/longer/than/the/last' $f",
    "strip $f; patchelf --add-needed libm.so.6 $f",
];

/// Runs `bin/app` after each treatment of `file`, whose stack and notes must stay as they are in `own`.
fn survives_packaging(project: &Project, file: &str, own: &str, answer: &str) {
    let facts = |file: &str| {
        let stack = format!("readelf -lW {file} | awk '/GNU_STACK/ {{ print $6, $7, $8 ~ /E/ }}'");
        project.sh(&format!("{stack}; readelf -n {file} | grep 'feature: ' || true"))
    };
    assert!(project.sh(&format!("readelf -SW dist/{file}")).contains(".bolt.org.text"));
    for treatment in TREATMENTS {
        let script = format!("rm -rf copy; cp -rL dist copy; f=copy/{file}; {treatment}; copy/bin/app");
        assert_eq!(project.sh(&script), answer, "{treatment}");
        assert_eq!(facts(&format!("copy/{file}")), facts(own), "{treatment}");
    }
}

const THROWS: &str = r#"
#include <stdexcept>
static thread_local int calls;
__attribute__((noinline)) static int checked(int n) {
    if (++calls % 100 == 0) throw std::range_error("a hundred");
    return n % 3 ? n : -1;
}
int caught() {
    int count = 0;
    for (int n = 0; n < 70000; n++) try { checked(n); } catch (const std::range_error &) { count++; }
    return count;
}
"#;
const PRINTS: &str = "#include <cstdio>\nint caught();\nint main() { printf(\"%d\\n\", caught()); }\n";

fn cpp_project(rules: &str) -> Project {
    let project = Project::empty();
    project.write("work.cc", THROWS);
    project.write("main.cc", PRINTS);
    project.write("Makefile", &format!("all:\n\tmkdir -p bin lib\n{rules}"));
    project.sh("cp -r . ../own; make -C ../own");
    project
}

const INSTALL: &str = "--train {bin} --bin bin/app --set 'build.install=cp -r bin lib {prefix}'";

fn a_program_survives(flags: &str) {
    let link = "-fcf-protection -Wl,-z,stack-size=0x900000,-z,shstk";
    let project = cpp_project(&format!("\t$(CXX) -O2 {link} {flags} main.cc work.cc -o bin/app\n"));
    project.run(&format!("{INSTALL} {BOLT} --set optimize.lto=off")).published();
    survives_packaging(&project, "bin/app", "../own/bin/app", "700");
}

#[test]
fn a_program_from_gnu_ld_survives_packaging() {
    a_program_survives("-g");
    a_program_survives("-no-pie -fno-pie -s");
}

#[test]
fn a_program_from_lld_survives_packaging() {
    a_program_survives("-B/usr/lib/llvm-22/bin -fuse-ld=lld");
    a_program_survives("-B/usr/lib/llvm-22/bin -fuse-ld=lld -no-pie -fno-pie -g");
}

#[test]
fn a_library_survives_packaging() {
    for flags in ["-g", "-B/usr/lib/llvm-22/bin -fuse-ld=lld"] {
        let project = cpp_project(&format!(
            "\t$(CXX) -O2 {flags} -fPIC -shared work.cc -o lib/libwork.so\n\
             \t$(CXX) -O2 main.cc -Llib -lwork '-Wl,-rpath,$$ORIGIN/../lib' -o bin/app\n"
        ));
        project.run(&format!("{INSTALL} --bin lib/libwork.so {BOLT} --set optimize.lto=off")).published();
        survives_packaging(&project, "lib/libwork.so", "../own/lib/libwork.so", "700");
    }
}

#[test]
fn a_rust_program_still_unwinds_after_packaging() {
    let project = Project::empty().rust("assert!(std::panic::catch_unwind(|| panic!()).is_err())");
    project.sh("cargo build --release --quiet");
    project.run("--train {bin} --set optimize.bolt=on").published();
    survives_packaging(&project, "bin/app", "target/release/app", ANSWER);
}

const MACHINE: &str = r#"
#include <stdio.h>
#include <stdlib.h>
int longest(int limit);

__attribute__((noinline)) long machine(const char *code, long turns) {
    static const int from_grow[] = {0, &&fold - &&grow, &&report - &&grow, &&again - &&grow};
    const char *at = code;
    long value = 2;
#define NEXT goto *(&&grow + from_grow[*at++ - '0'])
    NEXT;
grow: value = value * 7 + 1; NEXT;
report: printf("%ld ", value); NEXT;
fold: value %= 9973; if (value == 10000 + turns) abort(); NEXT;
again: if (--turns) { at = code; NEXT; }
    return value;
}

__attribute__((noinline)) int untrained(int n) { return printf("%d ", n); }
__attribute__((noinline, section("hooks"))) int hook(int n) { return n * 3; }
extern char __start_hooks[], __stop_hooks[];

int main(int argc, char **argv) {
    int (*volatile own)(int) = hook;
    if (argc > 2) untrained((char *)own >= __start_hooks && (char *)own < __stop_hooks);
    printf("%ld %d\n", machine(argv[1], argc > 2 ? 3 : 9000), own(longest(20000)));
}
"#;

#[test]
fn label_offsets_own_sections_and_untrained_functions_are_left_alone() {
    for flags in ["-fPIE -pie", "-fno-pie -no-pie"] {
        let project = Project::empty().c();
        project.write("main.c", MACHINE);
        project.write("Makefile", &format!("app:\n\t$(CC) -O2 {flags} main.c lib/work.c -o app\n"));
        let expected = project.sh("cp -r . ../own; make -sC ../own; ../own/app 02123 more");
        project.run(&format!("--train '{{bin}} 013' {BOLT} --set optimize.lto=off")).published();
        assert_eq!(project.sh("dist/bin/app 02123 more"), expected);
        let section = |name: &str| {
            project.sh(&format!("objdump -t dist/bin/app | awk '$NF == \"{name}\" {{ print $4 }}'"))
        };
        assert_eq!(
            ["machine", "untrained", "hook", "longest"].map(section),
            [".bolt.org.text", ".bolt.org.text", "hooks", ".text"]
        );
    }
}

#[test]
fn the_end_of_the_data_stays_where_a_collector_looks_for_it() {
    let project = Project::empty().c();
    project.write(
        "main.c",
        r#"
        #include <dlfcn.h>
        #include <stdio.h>
        extern char __bss_start[], _end[];
        int longest(int limit);
        int main(void) {
            printf("%d %d %d\n", longest(20000), dlsym(dlopen(0, RTLD_NOW), "_end") == _end, _end - __bss_start < 256);
        }"#,
    );
    project.write("Makefile", "app:\n\t$(CC) -O2 -fPIE -pie -rdynamic main.c lib/work.c -o app\n");
    project.run(&format!("--train {{bin}} {BOLT}")).published();
    assert_eq!(project.sh("dist/bin/app"), "278 1 1");
}
