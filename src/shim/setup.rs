//! What the shims of one build are to do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::compiler::Compilers;
use super::inputs::Reader;
use super::plan::Plan;
use super::relink::LinkEdit;
use crate::error::Result;
use crate::store::{Store, files};
use crate::toolchain::{CCompiler, CompilerFlags, Swap};

/// Set while a project is configured, so that its probes meet its own compiler, as it is.
pub const CONFIGURING: &str = "PGOFORGE_CONFIGURING";
/// Set while a project's tests run, which may hold a program to what `date` says.
pub const TESTING: &str = "PGOFORGE_TESTING";

/// What a shim stands in for. Each has the start of the real tool's command line.
#[derive(Clone, Debug)]
pub enum Tool {
    C(Vec<String>),
    /// Links objects that have been through LTO already.
    Linker(Vec<String>),
    /// Cargo's `RUSTC_WRAPPER`, in front of the user's own.
    Rustc(Vec<String>),
    /// `date`, which tells a build its one time.
    Date(String),
    Forward(Vec<String>),
    /// A compiler cache, which steps aside so that the compiler's shim behind it is found.
    Aside,
}

/// How C and C++ are to be profiled.
pub struct ForC<'a> {
    pub compiler: &'a CCompiler,
    pub swap: Swap,
    pub flags: CompilerFlags,
    /// The profile that is applied.
    pub profile: Option<&'a Path>,
}

/// How crates are to be compiled.
#[derive(Default)]
pub struct ForRust {
    pub flags: CompilerFlags,
    /// For crates that only the build machine runs.
    pub host_flags: Vec<String>,
    /// The crates whose shared library is published.
    pub published: Vec<String>,
    /// The packages that share their name with another one in the build.
    pub namesakes: Vec<String>,
    /// Where the build scripts of the subject's own crates write.
    pub out_folders: PathBuf,
    /// Whether a program's bitcode is kept as it is after LTO.
    pub keeps_bitcode: bool,
}

pub struct Shims<'a> {
    pub store: &'a Store,
    pub reader: &'a Reader,
    pub compilers: &'a Compilers,
    /// The build's folder. The shims are in its `shims`, and temporary files in its `tmp`.
    pub root: PathBuf,
    pub journal: PathBuf,
    pub tools: BTreeMap<String, Tool>,
    pub plan: &'a Plan,
    /// None where C is compiled as the project has it.
    pub c: Option<ForC<'a>>,
    pub rust: Option<ForRust>,
    /// What a [`Tool::Linker`] adds.
    pub linker: CompilerFlags,
    /// Whether links are kept so that they can be repeated.
    pub keeps_links: bool,
    /// The link-time factors, for each output that gets some.
    pub edits: &'a BTreeMap<PathBuf, LinkEdit>,
    /// `SOURCE_DATE_EPOCH`.
    pub time: &'a str,
}

impl Shims<'_> {
    pub fn folder(&self) -> PathBuf {
        self.root.join("shims")
    }

    /// Installs a shim in a folder below the others, where PATH does not find it.
    pub(super) fn install_below<'p>(&self, shim: &'p Path) -> Result<&'p Path> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().expect("no holder panics");
        if !shim.exists() {
            files::symlink("../.socket".as_ref(), &shim.with_file_name(".socket"))?;
            self.store.install_shim(shim)?;
        }
        Ok(shim)
    }
}
