//! The targets of indirect calls outlast many training runs, each at other addresses.

use crate::fixture::*;

const RUNS: u64 = 12;
const TARGETS: u64 = 20;
const ROUNDS: u64 = 100;
/// With all the targets at each, they are more than LLVM has room for by default.
const CALLS: usize = 64;
/// Of one copy in each run, which LLVM counts in the same way.
const SIZE: u64 = 7;

fn dispatcher() -> String {
    let each =
        |text: &str| (0..TARGETS).map(|number| text.replace('@', &number.to_string())).collect::<String>();
    format!(
        "{}static int (*volatile table[])(int) = {{{}}};\n\
         char to[64], from[64]; volatile unsigned long size = {SIZE};\n\
         int dispatch(void) {{ __builtin_memcpy(to, from, size);\n\
         int sum = 0; for (int i = 0; i < {}; i++) {{ {} }} return sum; }}\n",
        each("static int target_@(int sum) { return sum + @; }\n"),
        each("target_@,"),
        TARGETS * ROUNDS,
        format!("sum = table[i % {TARGETS}](sum);").repeat(CALLS)
    )
}

/// Trains, and checks that every call to a `target_` is in the profile under its name.
fn keeps_every_target(project: &Project, args: &str) {
    (0..RUNS).for_each(|index| project.write(&format!("inputs/{index}"), ""));
    project.write("pgoforge.toml", "[[train]]\nrun = '{bin} {input}'\ninputs = 'inputs/*'\n");
    let record = project.run(args).published();
    let major = record["tools"]["llvm-profdata"].as_str().unwrap().split('.').next().unwrap();
    let profdata = format!("$(command -v llvm-profdata-{major} || echo {})", rust_profdata());
    let text = project.sh(&format!(
        "tar xOf dist/profile.tar.gz profile > ../merged && {profdata} merge --text ../merged -o -"
    ));
    let counted = text.lines().filter(|line| line.contains("target_"));
    let counts: Vec<u64> = counted.filter_map(|line| line.rsplit_once(':')?.1.parse().ok()).collect();
    assert_eq!(counts.len(), CALLS * TARGETS as usize);
    assert!(counts.iter().all(|count| *count == RUNS * ROUNDS), "{counts:?}");
    assert!(text.lines().any(|line| line == format!("{SIZE}:{RUNS}")));
}

#[test]
fn in_a_c_program() {
    let project = Project::empty().make();
    project.write("main.c", &(dispatcher() + "int main(void) { return dispatch() == 1; }\n"));
    keeps_every_target(&project, "--set optimize.compiler=clang");
}

#[test]
fn in_a_shared_library() {
    let project = Project::empty();
    project.write("work.c", &dispatcher());
    project.write("main.c", "int dispatch(void);\nint main(void) { return dispatch() == 1; }\n");
    project.write(
        "Makefile",
        "all:\n\tmkdir -p bin lib\n\t$(CC) -O2 -fPIC -shared -Wl,-z,defs work.c -o lib/libwork.so\n\
         \t$(CC) -O2 main.c -Llib -lwork '-Wl,-rpath,$$ORIGIN/../lib' -o bin/app\n",
    );
    let install = "--set 'build.install=cp -r bin lib {prefix}'";
    keeps_every_target(&project, &format!("{install} --set optimize.compiler=clang --set optimize.lto=off"));
}

#[test]
fn in_a_rust_program() {
    let targets: String = (0..TARGETS).map(|number| format!("target_::<{number}>,")).collect();
    let project = Project::empty().rust(&format!(
        "fn target_<const N: u64>(sum: u64) -> u64 {{ sum + N }}\n\
         let table: [fn(u64) -> u64; {TARGETS}] = [{targets}];\n\
         std::hint::black_box([0u8; 64][..std::hint::black_box({SIZE})].to_vec());\n\
         let pick = |i: u64| std::hint::black_box(table[(i % {TARGETS}) as usize]);\n\
         let mut sum = 0; for i in 0..{} {{ {} }} assert!(sum > 0);",
        TARGETS * ROUNDS,
        "sum = pick(i)(sum);".repeat(CALLS)
    ));
    keeps_every_target(&project, "");
}
