//! A compiled file of integration tests, made to run any variant of the project's binaries.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Variant;
use crate::error::Result;
use crate::process::Cmd;
use crate::store::files;

/// One compiled test file.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Harness {
    /// The program, then the test filters and options.
    pub words: Vec<String>,
    pub folder: PathBuf,
    /// The paths at which the tests expect the project's binaries.
    pub(super) binaries: Vec<PathBuf>,
}

impl Harness {
    /// It runs copies of the programs, since a test may ask one where it is.
    pub fn command(&self, variant: &Variant) -> Result<Cmd> {
        Ok(Cmd::from_words(&self.words).folder(&self.folder).hidden_env(self.place(variant, files::copy)?))
    }

    /// Points the tests at `variant`, and gives the variables that `cargo test` would set.
    pub fn aim_at(&self, variant: &Variant) -> Result<Vec<(String, String)>> {
        self.place(variant, files::symlink)
    }

    fn place(&self, variant: &Variant, put: fn(&Path, &Path) -> Result<()>) -> Result<Vec<(String, String)>> {
        let mut env = vec![("CARGO_MANIFEST_DIR".into(), files::text_of(&self.folder))];
        for binary in &self.binaries {
            let name = files::name_of(binary);
            if let Some(program) = variant.paths().iter().find(|program| program.ends_with(&name)) {
                put(program, binary)?;
            }
            env.push((format!("CARGO_BIN_EXE_{name}"), files::text_of(binary)));
        }
        Ok(env)
    }
}
