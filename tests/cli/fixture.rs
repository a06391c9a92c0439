//! Temporary projects, and running pgoforge in them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;

/// What the Rust and C subjects print for the longest Collatz chain below 20,000.
pub const ANSWER: &str = "longest=278";

pub const RUST_WORK: &str = r#"
#[inline(never)]
pub fn chain(mut n: u64) -> u32 {
    let mut steps = 0;
    while n != 1 {
        n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    steps
}

#[inline(never)]
pub fn digit_sums(limit: u64) -> u64 {
    (0..limit).map(|n| n.to_string().bytes().map(|digit| u64::from(digit - b'0')).sum::<u64>()).sum()
}

pub fn longest() -> u32 {
    (1..std::hint::black_box(20_000)).map(chain).max().unwrap()
}
"#;

pub const C_WORK: &str = r#"
__attribute__((noinline)) static int chain(unsigned long n) {
    int steps = 0;
    for (; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
    return steps;
}

int longest(int limit) {
    int best = 0;
    for (int n = 1; n < limit; n++) {
        int steps = chain(n);
        if (steps > best) best = steps;
    }
    return best;
}
"#;

pub const C_MAIN: &str = r#"
#include <stdio.h>
int longest(int limit);
int main(int argc, char **argv) {
    printf("longest=%d\n", longest(argc > 1 ? 9000 : 20000));
    return 0;
}
"#;

/// Tests share the machine, so no outcome may hang on a timing, or wait long for one.
const UNTIMED: [&str; 3] = ["measure.time=50ms", "measure.race-time=50ms", "gate.max-slowdown=100000%"];
const NO_FACTORS: [&str; 6] = [
    "optimize.allocator=system",
    "optimize.bolt=off",
    "optimize.function-order=off",
    "optimize.fold-code=off",
    "optimize.huge-pages=off",
    "optimize.narrow-copies=off",
];

pub struct Project {
    pub root: PathBuf,
    pub env: Vec<(String, String)>,
    folder: tempfile::TempDir,
}

impl Project {
    pub fn empty() -> Self {
        Self::named("project")
    }

    pub fn named(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join(name);
        fs::create_dir(&root).unwrap();
        Self { root, env: Vec::new(), folder }
    }

    /// A Rust program `app` that runs `body`, with `mode` as its first argument, and then prints [`ANSWER`].
    pub fn rust(self, body: &str) -> Self {
        self.write(
            "Cargo.toml",
            "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n[workspace]\n",
        );
        self.write("src/work.rs", RUST_WORK);
        let mode = "let mode = std::env::args().nth(1).unwrap_or_default(); let mode = mode.as_str();";
        let main = format!(
            "#![allow(unused, unexpected_cfgs)]\nmod work;\nfn main() {{ {mode} let found = work::longest(); {body}; println!(\"longest={{found}}\"); }}"
        );
        self.write("src/main.rs", &main);
        self
    }

    /// The sources of a C program that prints [`ANSWER`], with no build system.
    pub fn c(self) -> Self {
        self.write("main.c", C_MAIN);
        self.write("lib/work.c", C_WORK);
        self
    }

    /// A C program whose Makefile sets its own compiler and flags.
    pub fn make(self) -> Self {
        self.write("Makefile", "CC = gcc\nCFLAGS = -O2 -Wall -Werror\napp: main.o libwork.a\n\t$(CC) -s -o $@ main.o -L. -lwork\nlibwork.a: lib/work.o\n\tar rcs $@ $^\n");
        self.c()
    }

    /// Has a C project built by a gcc that lists, for [`Project::compiled`], each source that it compiles.
    /// It waits at a source for as long as `../hold-NAME` is there, and says so in `../held`.
    pub fn watched(self) -> Self {
        let up = self.root.parent().unwrap().display();
        let list = format!(
            "case \" $* \" in *' -MD '*) for arg; do case $arg in *.c) name=${{arg##*/}}\n\
             while [ -e {up}/hold-$name ]; do : > {up}/held; sleep 0.02; done; echo $name >> {up}/compiled;; esac; done;; esac"
        );
        let gcc = self.sh("command -v gcc");
        self.script("../tools/gcc", &format!("{list}\nexec {gcc} \"$@\""));
        let path = format!("{up}/tools:{}", std::env::var("PATH").unwrap());
        self.with_env("PATH", path)
    }

    /// The sources that were compiled since the last call, in order of name.
    pub fn compiled(&self) -> String {
        self.sh("touch ../compiled; sort ../compiled | xargs; rm ../compiled")
    }

    /// With a user's cache of its own, in `../cache`.
    pub fn with_own_cache(self) -> Self {
        let cache = self.folder.path().join("cache");
        self.with_env("XDG_CACHE_HOME", cache.display())
    }

    pub fn with_env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.push((name.into(), value.to_string()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn append(&self, name: &str, text: &str) {
        self.write(name, &(self.read(name) + text));
    }

    pub fn script(&self, name: &str, text: &str) {
        self.write(name, &format!("#!/bin/sh\n{text}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs a shell script here, and gives what it prints.
    pub fn sh(&self, script: &str) -> String {
        let mut sh = Command::new("sh");
        let output =
            sh.args(["-ec", script]).current_dir(&self.root).env_remove("CARGO_TARGET_DIR").output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// The command as typed, with nothing added.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pgoforge"));
        for inherited in ["CARGO_TARGET_DIR", "RUSTFLAGS", "CC", "CXX", "GITHUB_STEP_SUMMARY"] {
            command.env_remove(inherited);
        }
        command.args(shell_words::split(line).unwrap()).current_dir(&self.root);
        // The tests share their allocators, as one user's projects do.
        command.env("XDG_CACHE_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache")).envs(self.env.clone());
        command
    }

    pub fn pgoforge(&self, line: &str) -> Finished {
        Finished(self.command(line).output().unwrap())
    }

    /// A command that prints its record and publishes to `dist/`, with no optional factor unless `args` asks.
    pub fn quick(&self, name: &str, args: &str) -> Command {
        let settings: String =
            UNTIMED.iter().chain(&NO_FACTORS).map(|setting| format!(" --set {setting}")).collect();
        let out = if args.contains("--out") { "" } else { "--out dist" };
        self.command(&format!("{name} --json {out}{settings} {args}"))
    }

    pub fn run(&self, args: &str) -> Finished {
        Finished(self.quick("run", args).output().unwrap())
    }

    /// A folder for PATH that holds every program now on PATH, except those whose names hold a `hidden` text.
    pub fn path_without(&self, hidden: &[&str]) -> String {
        let folder = self.root.with_file_name("path");
        fs::create_dir_all(&folder).unwrap();
        let all = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .flat_map(fs::read_dir)
            .collect::<Vec<_>>();
        for entry in all.into_iter().flatten().flatten() {
            if !hidden.iter().any(|text| entry.file_name().to_string_lossy().contains(text)) {
                let _ = std::os::unix::fs::symlink(entry.path(), folder.join(entry.file_name()));
            }
        }
        folder.display().to_string()
    }
}

pub struct Finished(pub Output);

impl Finished {
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.0.stdout).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into()
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.0.status.code(), Some(status), "{}", self.stderr());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stderr().contains(text) || self.stdout().contains(text),
            "no `{text}` in:\n{}{}",
            self.stderr(),
            self.stdout()
        );
        self
    }

    pub fn record(&self) -> Value {
        serde_json::from_slice(&self.0.stdout).unwrap()
    }

    /// The record of a run that was published with all of its counts applied.
    #[track_caller]
    pub fn published(self) -> Value {
        let record = self.exits(0).record();
        assert!(record["profile"]["applied"].as_f64().unwrap() > 0.99, "{}", record["profile"]);
        record
    }

    #[track_caller]
    pub fn fails_gate(self, name: &str) -> Self {
        let finished = self.exits(1);
        assert_eq!(named(&finished.record()["gates"], name)["passed"], false, "{}", finished.stderr());
        finished
    }

    /// Checks that the subject was never built.
    #[track_caller]
    pub fn before_building(self) -> Self {
        assert!(!self.stderr().contains("build generic"), "{}", self.stderr());
        self
    }
}

#[track_caller]
pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array()
        .unwrap()
        .iter()
        .find(|item| item["name"] == name)
        .unwrap_or_else(|| panic!("no `{name}` in {list:#}"))
}

/// The builds of the subject that a run did not reuse.
pub fn builds(record: &Value) -> Vec<&str> {
    let stages = record["stages"].as_array().unwrap().iter().filter(|stage| stage["reused"] == false);
    let names = stages.filter_map(|stage| stage["name"].as_str()?.strip_prefix("build "));
    names.filter(|name| !name.ends_with("malloc")).collect()
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(180), "waited in vain");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn is_alive(pid: &str) -> bool {
    fs::read_to_string(Path::new("/proc").join(pid.trim()).join("stat"))
        .is_ok_and(|stat| !stat.contains(") Z"))
}

/// Where `cargo xtask test` puts Zig, unless it is on PATH.
pub fn zig() -> String {
    Project::empty()
        .sh("command -v zig || echo ${XDG_DATA_HOME:-$HOME/.local/share}/pgoforge/zig/ziglang/zig")
}

/// The `llvm-profdata` that rustup has for the default Rust.
pub fn rust_profdata() -> String {
    Project::empty().sh("echo $(dirname $(rustc --print=target-libdir))/bin/llvm-profdata")
}
