//! The one place where every variant is built.
//!
//! Compilers know a function's counts by paths, so all variants are built at the same one. The
//! folder is moved away once a build is done, and a variant that still leans on it fails its workloads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use crate::error::{Result, usage};
use crate::process::Cmd;
use crate::recipe::Build;
use crate::shim::{Compilers, Plan, Reader, Shims, Tool};
use crate::source::Snapshot;
use crate::store::{Key, Store, files};
use crate::toolchain::CCompiler;

/// What one build leaves for the next: the copy of the source, and Cargo's folders.
const KEPT: [&str; 4] = ["source", "source.json", "target", "variants"];

#[derive(Clone, Copy)]
pub struct BuildFolder<'a> {
    /// Its name in the store. Only a build that runs beside the others has another than `build`.
    pub name: &'static str,
    pub store: &'a Store,
    pub snapshot: &'a Snapshot,
    /// False for what the user's folders hold besides source.
    pub is_source: &'a (dyn Fn(&Path) -> bool + Sync),
    pub shared: &'a Shared,
}

/// What all the builds of one command share.
pub struct Shared {
    pub(super) reader: Reader,
    pub(super) compilers: Compilers,
    /// `SOURCE_DATE_EPOCH`.
    time: String,
}

impl Shared {
    /// The build time is the user's, or else the time when this source was first seen.
    pub fn new(build: &Build, snapshot: &Snapshot, store: &Store) -> Result<Self> {
        let now = |_: &Path| Ok(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        let time = match super::tools::variable(build, "SOURCE_DATE_EPOCH") {
            Some(given) => given.trim().parse().map_err(|_| {
                usage!("SOURCE_DATE_EPOCH is `{given}`, and must be a whole number of seconds")
            })?,
            None => store.quiet_step(Key::new("build time").with(&snapshot.edition), now)?.facts,
        };
        Ok(Self { reader: Reader::default(), compilers: Compilers::default(), time: time.to_string() })
    }
}

impl<'a> BuildFolder<'a> {
    pub fn root(&self) -> PathBuf {
        self.store.path(self.name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// Where `cc` looks for libraries.
    pub fn library_folders(&self, cc: &CCompiler) -> Result<Vec<PathBuf>> {
        let known = self.shared.compilers.get(&cc.cc, &self.shared.reader, self.store)?;
        Ok(known.map(|known| known.library_folders.clone()).unwrap_or_default())
    }

    /// Puts the folder in its place for `work`. If that fails, the folder stays there to be looked at.
    pub(super) fn occupy<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (root, idle) = (self.root(), self.store.idle(self.name));
        if idle.exists() {
            files::remove(&root)?;
            files::rename(&idle, &root)?;
        }
        let clear = || {
            let made =
                files::list(&root)?.into_iter().filter(|path| !KEPT.iter().any(|name| path.ends_with(name)));
            made.into_iter().try_for_each(|path| files::remove(&path))
        };
        clear()?;
        files::create_folder(&self.path("tmp"))?;
        let result = work()?;
        clear()?;
        files::rename(&root, &idle).map(|()| result)
    }

    /// Shims for these `tools` that add nothing yet.
    pub(super) fn shims(&self, tools: BTreeMap<String, Tool>) -> Shims<'a> {
        static NO_PLAN: LazyLock<Plan> = LazyLock::new(Plan::default);
        Shims {
            store: self.store,
            reader: &self.shared.reader,
            compilers: &self.shared.compilers,
            root: self.root(),
            journal: self.path("journal"),
            tools,
            plan: &NO_PLAN,
            c: None,
            rust: None,
            linker: Default::default(),
            keeps_links: false,
            edits: const { &BTreeMap::new() },
            time: &self.shared.time,
        }
    }

    /// A command with the recipe's variables and the build time, whose temporary files stay inside the build.
    pub(super) fn command(&self, cmd: Cmd, build: &Build) -> Cmd {
        // A cache cannot see the profile or the shim's flags, and would serve another variant's objects.
        let caches = [("CCACHE_DISABLE", "1"), ("SCCACHE_RECACHE", "1")];
        let places = [
            ("LLVM_PROFILE_FILE", "/dev/null".into()),
            ("GCOV_PREFIX", self.path("counts")),
            ("TMPDIR", self.path("tmp")),
        ];
        self.dated(cmd.secret_env(&build.env)).hidden_env(caches).hidden_env(places)
    }

    pub(super) fn dated(&self, cmd: Cmd) -> Cmd {
        cmd.usual_umask().hidden_env([("SOURCE_DATE_EPOCH", &self.shared.time)])
    }
}
