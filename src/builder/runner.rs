//! How a variant's programs are started, where they are not this machine's own.

use serde::Serialize;

use crate::error::Result;
use crate::recipe::Build;
use crate::store::files;
use crate::toolchain::{Missing, is_foreign};

/// Programs that run another more slowly, and unevenly so.
const EMULATORS: [&str; 6] = ["qemu", "valgrind", "box64", "FEX", "sde", "blink"];

#[derive(Clone, Debug, Default, Serialize)]
pub struct Runner {
    /// Put in front of each program. They may hold `{env}` and `{folder}`.
    pub words: Vec<String>,
    /// Whether times taken through it say nothing about the real machine.
    pub is_emulated: bool,
}

impl Runner {
    /// The recipe's runner, or else the build system's, or else qemu-user for another processor's `target`.
    pub fn find(build: &Build, target: &str, configured: Option<&[String]>) -> Result<Self> {
        let named = build.runner.as_ref().map(|line| line.words()).or(configured).map(<[String]>::to_vec);
        let words = match named {
            Some(words) => words,
            None if is_foreign(target) => qemu(target)?,
            None => Vec::new(),
        };
        let names = || words.iter().map(|word| files::name_of(word.as_ref()));
        // Only ssh is known to lead to a real machine of another kind.
        let seems_emulated = names().any(|name| EMULATORS.iter().any(|known| name.starts_with(known)))
            || (is_foreign(target) && names().all(|name| name != "ssh"));
        Ok(Self { is_emulated: build.emulated.unwrap_or(seems_emulated), words })
    }
}

fn qemu(target: &str) -> Result<Vec<String>> {
    let prefix = crate::toolchain::debian_triple(target);
    let program = format!("qemu-{}", prefix.split('-').next().unwrap_or_default());
    match Missing::program(&program, "qemu-user") {
        Some(missing) => Err(missing.into_error().advise("Or give `build.runner`.")),
        None => Ok(vec![program, "-L".into(), format!("/usr/{prefix}")]),
    }
}
