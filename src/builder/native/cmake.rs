//! CMake, in its `Release` configuration.

use std::path::Path;

use super::{Steps, words};
use crate::recipe::Build;

pub struct Cmake;

impl Steps for Cmake {
    const NAME: &str = "cmake";
    const TOOLS: &[(&str, &str)] = &[("cmake", "cmake"), ("make", "make")];
    const FOLDER: &str = "out";

    fn configure(&self, build: &Build, _: &Path) -> Vec<Vec<String>> {
        vec![words(
            &["cmake", "-S", "{source}", "-B", ".", "-DCMAKE_BUILD_TYPE=Release"],
            &[&build.configure],
        )]
    }

    fn compile(&self, build: &Build) -> Vec<String> {
        let targets: Vec<_> =
            build.targets.iter().flat_map(|target| ["--target".into(), target.clone()]).collect();
        words(&["cmake", "--build", ".", "--parallel", "{jobs}"], &[&targets, &build.args])
    }
}
