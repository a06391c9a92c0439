//! Each variant's target folder, which is kept from one run to the next.
//!
//! Cargo knows most of its own inputs, and rebuilds what they change. This deals with the rest: the
//! tools, the shims' flags, files that C compilers and linkers read, version control, and changes that
//! left a file's time in the past.

use std::path::PathBuf;
use std::time::SystemTime;

use cargo_metadata::Target;
use serde::{Deserialize, Serialize};

use super::Cargo;
use crate::builder::BuildFolder;
use crate::error::Result;
use crate::process::Log;
use crate::shim::{self, Seen};
use crate::store::{Digest, Key, files};
use crate::toolchain::Rustc;

const STATE: &str = "pgoforge.json";

#[derive(Deserialize, Serialize)]
struct State {
    variant: String,
    key: Digest,
    /// When a build last began here.
    time: SystemTime,
    git: Option<String>,
}

impl Cargo {
    /// Cargo's folder for the subject's own crates. Build scripts and macros are beside it, for all variants.
    pub(super) fn own_folder(&self, folder: BuildFolder<'_>) -> PathBuf {
        folder.path("target").join(&self.project.target)
    }

    pub(super) fn journal(&self, folder: BuildFolder<'_>) -> PathBuf {
        self.own_folder(folder).join("pgoforge.journal")
    }

    /// Puts the folder of this `variant` in place, without what Cargo would wrongly take as up to date.
    /// `key` is over all that the shims add.
    pub(super) fn bring_back(
        &self,
        variant: &str,
        key: Key,
        folder: BuildFolder<'_>,
        log: &Log,
    ) -> Result<()> {
        let (store, own, shared) = (folder.store, self.own_folder(folder), folder.shared);
        let cc = self.project.cc.as_ref().map(|cc| shared.compilers.get(&cc.cc, &shared.reader, store));
        let cc = cc.transpose()?.flatten().map(|cc| cc.identity.clone());
        let tools = store.digest(Key::new("tools").with(&self.tools).with(&cc));
        let stamp = folder.path("target").join(STATE);
        if files::read_json(&stamp).as_ref() != Some(&tools) {
            ["target", "variants"].iter().try_for_each(|name| files::remove(&folder.path(name)))?;
            // Cargo cleans only a folder that has this, and writes it only in one that it makes itself.
            files::write(
                &stamp.with_file_name("CACHEDIR.TAG"),
                "Signature: 8a477f597d28d172789f06886806bc55\n",
            )?;
            files::write_json(&stamp, &tools)?;
        }

        let parked = |variant: &str| folder.path("variants").join(variant);
        let state = || files::read_json::<State>(&own.join(STATE));
        if let Some(other) = state().filter(|state| state.variant != variant) {
            files::remove(&parked(&other.variant))?;
            files::rename(&own, &parked(&other.variant))?;
        }
        if !own.exists() && parked(variant).exists() {
            files::rename(&parked(variant), &own)?;
        }

        let (key, seen) = (store.digest(key), Seen::read(&self.journal(folder), store));
        let is_current =
            shim::first_changed(&seen.reads, &shared.reader, store).is_none() && seen.is_kept(store);
        let git = self.source.git_state();
        match state().filter(|state| state.key == key && is_current) {
            None => files::remove(&own.join(STATE)).and_then(|()| files::remove(&own))?,
            Some(state) if folder.snapshot.has_hidden_change(state.time) => {
                self.clean(|_| true, folder, log)?
            }
            Some(state) if state.git != git => self.clean(Target::is_custom_build, folder, log)?,
            Some(_) => {}
        }
        files::write_json(
            &own.join(STATE),
            &State { variant: variant.into(), key, time: SystemTime::now(), git },
        )
    }

    /// Has Cargo build again the user's packages that have such a target.
    fn clean(&self, has: fn(&Target) -> bool, folder: BuildFolder<'_>, log: &Log) -> Result<()> {
        let local = self.metadata.packages.iter().filter(|package| package.source.is_none());
        let local = local.filter(|package| package.targets.iter().any(has));
        let names: Vec<_> = local.map(|package| format!("--package={}", package.name)).collect();
        let cmd = Rustc::cargo(&self.source.root).args(["clean", "--profile", self.profile()]).args(&names);
        let cmd = self.in_target_folder(cmd, folder);
        let both = [cmd.clone().args(["--target", &self.project.target]), cmd];
        both.iter().filter(|_| !names.is_empty()).try_for_each(|cmd| cmd.logged(log))
    }
}
