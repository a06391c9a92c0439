//! What people do without pgoforge, on the same source and the same training input.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use pgoforge::Job;

use crate::bench::Entry;
use crate::setup;

/// A copy of a Cargo subject, built by hand.
pub struct ByHand<'a> {
    job: &'a Job,
    folder: PathBuf,
    bin: &'a str,
    args: &'a [&'a str],
    host: String,
}

impl<'a> ByHand<'a> {
    pub fn new(job: &'a Job, folder: &Path, bin: &'a str, args: &'a [&'a str]) -> Result<Self> {
        let folder = folder.join("by-hand");
        duct::cmd!("cp", "-a", job.source()?, &folder).run()?;
        duct::cmd!("cargo", "fetch", "--quiet").dir(&folder).run()?;
        Ok(Self { job, folder, bin, args, host: duct::cmd!("rustc", "--print=host-tuple").read()? })
    }

    fn cargo(&self, words: &[&str]) -> duct::Expression {
        let args = words
            .iter()
            .chain(&["--bin", self.bin])
            .chain(self.args)
            .map(|word| word.to_string())
            .collect::<Vec<_>>();
        duct::cmd("cargo", args).dir(&self.folder).env_remove("CARGO_TARGET_DIR").stdout_to_stderr()
    }

    fn built(&self, suffix: &str) -> PathBuf {
        self.folder.join("target").join(&self.host).join("release").join(format!("{}{suffix}", self.bin))
    }

    /// Copies the program out of the way of the next build.
    fn keep(&self, name: &str, program: &Path, began: Instant) -> Result<Entry> {
        let seconds = began.elapsed().as_secs_f64();
        let kept = self
            .folder
            .with_file_name(name.replace(|c: char| !c.is_alphanumeric(), "-"))
            .join("bin")
            .join(self.bin);
        std::fs::create_dir_all(kept.parent().context("a folder")?)?;
        std::fs::copy(program, &kept)?;
        Ok(Entry { name: name.into(), program: kept, seconds })
    }

    /// `--target` lets cargo-pgo's builds reuse this one's build scripts and macros.
    pub fn generic(&self) -> Result<Entry> {
        let began = Instant::now();
        self.cargo(&["build", "--release", "--target", &self.host]).run()?;
        self.keep("generic", &self.built(""), began)
    }

    /// cargo-pgo's documented steps. The second duration includes the first.
    pub fn cargo_pgo(&self) -> Result<[Entry; 2]> {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(
            [setup::cargo_pgo()?]
                .into_iter()
                .chain(setup::llvm_folders()?)
                .chain(std::env::split_paths(&inherited)),
        )?;
        let step = |words: &[&str]| self.cargo(&[&["pgo"], words, &["--"]].concat()).env("PATH", &path).run();
        let began = Instant::now();
        step(&["build"])?;
        let counts = self.folder.join("target/pgo-profiles/%m_%p.profraw").display().to_string();
        self.job.exercise(self.built(""), &[("LLVM_PROFILE_FILE".into(), counts)])?;
        step(&["optimize", "build"])?;
        let pgo = self.keep("cargo-pgo", &self.built(""), began)?;
        step(&["bolt", "build", "--with-pgo"])?;
        self.job.exercise(self.built("-bolt-instrumented"), &[])?;
        step(&["bolt", "optimize", "--with-pgo"])?;
        Ok([pgo, self.keep("cargo-pgo with BOLT", &self.built("-bolt-optimized"), began)?])
    }

    /// gcc's own PGO, for a crate whose work is done in C.
    pub fn gcc_pgo(&self) -> Result<Entry> {
        let build = |cflags: &str| {
            let cargo = self
                .cargo(&["build", "--release", "--target", &self.host])
                .env("CC", "gcc")
                .env("CFLAGS", cflags);
            cargo.env("RUSTFLAGS", "-Clink-arg=-lgcov -Clink-arg=-lc").run()
        };
        let began = Instant::now();
        build("-fprofile-generate -fprofile-update=atomic")?;
        self.job.exercise(self.built(""), &[])?;
        build("-fprofile-use -Werror=missing-profile")?;
        self.keep("gcc PGO", &self.built(""), began)
    }
}
