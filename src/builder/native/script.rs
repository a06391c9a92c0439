//! Any build command, given the compiler and its flags by PATH, variables and placeholders.

use std::path::Path;

use super::{Steps, words};
use crate::recipe::{Build, System};

pub struct Script;

impl Steps for Script {
    const SYSTEM: System = System::Command;
    const TOOLS: &[(&str, &str)] = &[];
    const FOLDER: &str = "source";

    fn configure(_: &Build, _: &Path) -> Vec<Vec<String>> {
        Vec::new()
    }

    fn compile(build: &Build) -> Vec<String> {
        build.command.as_ref().map(|command| words(&[], &[command.words(), &build.args])).unwrap_or_default()
    }
}
