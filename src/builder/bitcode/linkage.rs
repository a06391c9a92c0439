//! What a language hands over beside its module.

use serde::{Deserialize, Serialize};

/// How the language links its programs.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Linkage {
    /// What follows the objects on a C compiler's command line.
    pub words: Vec<String>,
    pub pie: bool,
    /// Whether the program has its own entry point, and no libc.
    #[serde(default)]
    pub freestanding: bool,
}
