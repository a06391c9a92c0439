//! What to install when a tool is missing, and installing it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::error::{Error, Result, failed, survivable};
use crate::process::{Cmd, is_root};
use crate::source::pip_install;
use crate::store::Store;

/// The LLVM whose clang and BOLT are suggested when no other version is called for.
pub const SUGGESTED_LLVM: u32 = 22;
/// LLVM 18 changed the alignment of 128-bit integers on x86.
const FIRST_WITH_PRESENT_LAYOUT: u32 = 18;
const SUGGESTED_ZIG: &str = "ziglang==0.15.2";
/// Without a network, rustup waits for ever.
const RUSTUP_DEADLINE: Duration = Duration::from_secs(40);

/// Something that can be installed.
#[derive(Clone, Debug, PartialEq)]
pub enum Package {
    /// The LLVM tools for the rustc that is used in this folder.
    RustLlvm(u32, PathBuf),
    Llvm(u32),
    Clang(u32),
    /// That clang where it can be had, and else a newer one.
    ClangFrom(u32),
    Bolt,
    Zig,
    /// Debian's packages of these names.
    Debian(Vec<String>),
}

/// A tool that was not found, or does not work.
#[derive(Clone, Debug)]
pub struct Missing {
    pub problem: String,
    pub package: Package,
}

impl Missing {
    pub fn new(package: Package, problem: impl ToString) -> Self {
        Self { problem: problem.to_string(), package }
    }

    /// A program that is simply not on PATH.
    pub fn program(name: &str, package: &str) -> Option<Self> {
        let absent = which::which(name).is_err();
        absent.then(|| Self::new(Package::Debian(vec![package.into()]), format!("`{name}` is not on PATH")))
    }

    /// Those of a recipe's Debian packages that are not installed. Without dpkg there is no telling.
    pub fn packages(names: &[String]) -> Result<Option<Self>> {
        let mut absent = Vec::new();
        for name in names.iter().filter(|_| which::which("dpkg-query").is_ok()) {
            let status = survivable(
                Cmd::new("dpkg-query").args(["--show", "--showformat=${db:Status-Status}", name]).read(),
            )?;
            absent.extend((status.as_deref() != Ok("installed")).then(|| name.clone()));
        }
        Ok((!absent.is_empty()).then(|| {
            Self::new(Package::Debian(absent.clone()), format!("the recipe needs {}", absent.join(", ")))
        }))
    }

    pub fn into_error(self) -> Error {
        failed!("{self}\n`pgoforge doctor --install` does this for you.")
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.problem)?;
        for (index, way) in self.package.ways().iter().enumerate() {
            let lead = if index == 0 { "install it with:" } else { "or with:" };
            write!(out, "\n  {lead} {}", way.last().expect("a way has a command"))?;
        }
        Ok(())
    }
}

/// Where `doctor --install` puts conda-forge's LLVM tools.
pub(super) fn conda_prefix(major: u32) -> PathBuf {
    data_folder(&format!("llvm-{major}"))
}

fn data_folder(name: &str) -> PathBuf {
    let data = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from);
    let data = data.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    data.unwrap_or_default().join("pgoforge").join(name)
}

impl Package {
    /// Where `doctor --install` puts Zig.
    pub fn zig_path() -> PathBuf {
        data_folder("zig").join("ziglang/zig")
    }

    /// Each way to install it, best first, as the commands to run.
    fn ways(&self) -> Vec<Vec<Cmd>> {
        let conda = |major: u32| {
            let tool = ["micromamba", "mamba", "conda"].into_iter().find(|tool| which::which(tool).is_ok());
            let create =
                Cmd::new(tool.unwrap_or("micromamba")).args(["create", "-y", "-p"]).arg(conda_prefix(major));
            vec![create.args(["-c", "conda-forge", &format!("llvm-tools={major}")])]
        };
        let versioned =
            |names: &[&str], major: u32| apt(names.iter().map(|name| name.replace('N', &major.to_string())));
        match self {
            Self::RustLlvm(major, folder) => {
                let rustup = super::rust::in_project(Cmd::new("rustup"), folder).deadline(RUSTUP_DEADLINE);
                [vec![vec![rustup.args(["component", "add", "llvm-tools"])]], Self::Llvm(*major).ways()]
                    .concat()
            }
            Self::Llvm(major) => vec![versioned(&["llvm-N"], *major), conda(*major)],
            Self::Clang(major) => {
                vec![versioned(&["clang-N", "lld-N", "llvm-N", "libclang-rt-N-dev"], *major)]
            }
            Self::ClangFrom(major) => {
                let newer = (*major < SUGGESTED_LLVM && *major >= FIRST_WITH_PRESENT_LAYOUT)
                    .then_some(SUGGESTED_LLVM);
                [*major].into_iter().chain(newer).flat_map(|major| Self::Clang(major).ways()).collect()
            }
            Self::Zig => vec![vec![pip_install(SUGGESTED_ZIG, &data_folder("zig"))]],
            Self::Bolt => vec![versioned(&["bolt-N", "libbolt-N-dev", "llvm-N"], SUGGESTED_LLVM)],
            Self::Debian(names) => vec![apt(names.iter().cloned())],
        }
    }

    /// Tries each way in turn, until one works.
    pub fn install(&self, store: &Store) -> Result<()> {
        let mut failures = Vec::new();
        for way in self.ways() {
            let (last, earlier) = way.split_last().expect("a way has a command");
            let name = last.to_string();
            let log = store.log(&name)?;
            let result = store.events.stage(&name, || {
                // One unreachable repository fails `apt-get update`, and need not stop the install.
                earlier.iter().try_for_each(|cmd| survivable(cmd.logged(&log)).map(drop))?;
                last.logged(&log)
            });
            match survivable(result)? {
                Ok(()) => return Ok(()),
                Err(failure) => failures.push(failure),
            }
        }
        Err(failed!("no way of installing worked:\n{}", failures.join("\n")))
    }
}

fn apt(packages: impl Iterator<Item = String>) -> Vec<Cmd> {
    // A child of pgoforge cannot ask for a password; `sudo -v` beforehand supplies it.
    let words = if is_root() { &["apt-get"][..] } else { &["sudo", "-n", "apt-get"] };
    let apt = Cmd::from_words(words).hidden_env([("DEBIAN_FRONTEND", "noninteractive")]);
    vec![apt.clone().arg("update"), apt.args(["install", "-y"]).args(packages)]
}
