//! How a variant's programs are started, where they are not this machine's own.

use std::path::Path;

use serde::Serialize;

use crate::error::Result;
use crate::recipe::{Build, Places};
use crate::store::{Key, Store, files};
use crate::toolchain::{Missing, is_foreign};

/// Programs that run another more slowly, and unevenly so.
const EMULATORS: [&str; 6] = ["qemu", "valgrind", "box64", "FEX", "sde", "blink"];

/// Puts each argument in single quotes. It starts no program, because its time is measured too.
const QUOTE_ARGUMENTS: &str = r#"for rest do
    shift
    quoted=
    while [ "${rest#*\'}" != "$rest" ]; do
        quoted="$quoted${rest%%\'*}'\\''"
        rest=${rest#*\'}
    done
    set -- "$@" "'$quoted$rest'"
done"#;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Runner {
    /// Put in front of each program. They may hold `{env}` and `{folder}`.
    words: Vec<String>,
    /// Whether times taken through it say nothing about the real machine.
    pub is_emulated: bool,
}

impl Runner {
    pub fn is_none(&self) -> bool {
        self.words.is_empty()
    }
    /// The recipe's runner, or else the build system's, or else qemu-user for another processor's `target`.
    pub fn find(build: &Build, target: &str, configured: Option<&[String]>) -> Result<Self> {
        let named = build.runner.as_ref().map(|line| line.words()).or(configured).map(<[String]>::to_vec);
        let words = match named {
            Some(words) => words,
            None if is_foreign(target) => qemu(target)?,
            None => Vec::new(),
        };
        let mut names = words.iter().map(|word| files::name_of(word.as_ref()));
        // Only ssh is known to lead to a real machine of another kind.
        let seems_emulated = names.any(|name| EMULATORS.iter().any(|known| name.starts_with(known)))
            || (is_foreign(target) && !is_ssh(&words));
        Ok(Self { is_emulated: build.emulated.unwrap_or(seems_emulated), words })
    }

    /// The words to put in front of a program that is to run in `folder` with these `variables`.
    pub fn front(&self, variables: &[(String, String)], folder: &Path, store: &Store) -> Result<Vec<String>> {
        let filled = |spell: fn(&str) -> String| {
            let variables =
                variables.iter().map(|(name, value)| format!("{name}={}", spell(value))).collect();
            let places =
                Places::default().with_words("env", variables).with("folder", spell(&files::text_of(folder)));
            places.fill_words(&self.words)
        };
        if !is_ssh(&self.words) {
            return Ok(filled(str::to_string));
        }
        // ssh joins its arguments for a shell to split again. Only a script can quote them all, since
        // a workload's own script may add some. The runner's own words are meant for that shell.
        let ssh = shell_words::join(filled(|value| shell_words::quote(value).into()));
        let text = format!("{QUOTE_ARGUMENTS}\nexec {ssh} \"$@\"\n");
        let step = store
            .quiet_step(Key::new("ssh").with(&text), |folder| files::write(&folder.join("ssh"), &text))?;
        Ok(vec!["/bin/sh".into(), files::text_of(step.folder.join("ssh"))])
    }
}

fn is_ssh(words: &[String]) -> bool {
    words.iter().any(|word| Path::new(word).ends_with("ssh"))
}

fn qemu(target: &str) -> Result<Vec<String>> {
    let prefix = crate::toolchain::debian_triple(target);
    let program = format!("qemu-{}", prefix.split('-').next().unwrap_or_default());
    match Missing::program(&program, "qemu-user") {
        Some(missing) => Err(missing.into_error().advise("Or give `build.runner`.")),
        None => Ok(vec![program, "-L".into(), format!("/usr/{prefix}")]),
    }
}
