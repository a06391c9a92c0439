//! Make, with or without a `configure` script.

use std::path::Path;

use super::{Steps, words};
use crate::recipe::Build;

pub struct Make;

impl Steps for Make {
    const NAME: &str = "make";
    const TOOLS: &[(&str, &str)] = &[("make", "make")];
    const FOLDER: &str = "source";

    fn configure(&self, build: &Build, source: &Path) -> Vec<Vec<String>> {
        let configure = words(&["./configure"], &[&build.configure]);
        match ["configure", "configure.ac"].map(|file| source.join(file).is_file()) {
            [true, _] => vec![configure],
            [false, true] => vec![words(&["autoreconf", "--install"], &[]), configure],
            [false, false] => Vec::new(),
        }
    }

    fn compile(&self, build: &Build) -> Vec<String> {
        words(&["make", "-j{jobs}"], &[&build.args, &build.targets])
    }

    fn clean(&self) -> Option<Vec<String>> {
        Some(words(&["make", "clean"], &[]))
    }
}
