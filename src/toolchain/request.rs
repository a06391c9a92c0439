//! A set of compilers that can profile the subject, and what one build asks of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::c::CCompiler;
use super::install::Missing;
use super::profiler::Profiler;
use crate::recipe::Optimize;

/// Compilers that can profile the subject, with the tools that read their profiles.
#[derive(Clone, Debug, Serialize)]
pub struct Toolchain {
    /// What reports call it.
    pub label: String,
    /// The value of `optimize.compiler` that chooses it, where there is a choice.
    pub pin: Option<String>,
    pub c: Option<CCompiler>,
    pub profiler: Profiler,
    /// Each tool's version, by name.
    pub versions: BTreeMap<String, String>,
    /// What the report must say if this toolchain is used.
    #[serde(skip)]
    pub notes: Vec<String>,
    pub swap: Swap,
}

/// When a toolchain's C compiler takes the place of the one that the build calls.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Swap {
    Never,
    Always,
    /// For each file that it reads as the build's own compiler does, and accepts.
    WhereSame,
}

impl Toolchain {
    /// Toolchains of one kind read each other's profiles.
    pub fn profile_kind(&self) -> String {
        match &self.profiler {
            Profiler::Llvm(profdata) => format!("LLVM {}", profdata.major),
            Profiler::Gcov { .. } => self.label.clone(),
        }
    }
}

/// What this machine has for building one subject.
#[derive(Debug, Default)]
pub struct Survey {
    /// In order of preference.
    pub usable: Vec<Toolchain>,
    /// With no usable toolchain, these are what is needed. Otherwise they would give a better one.
    pub missing: Vec<Missing>,
}

/// What a build does about profiles.
#[derive(Clone, Debug, Serialize)]
pub enum Phase {
    Instrument,
    /// Applies a profile, and instruments again after inlining.
    Refine(PathBuf),
    Apply(PathBuf),
    /// A final build with no profile, for a study.
    Plain,
}

/// One description for every profiled build of a run, so that their settings cannot drift apart.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub toolchain: &'a Toolchain,
    pub optimize: &'a Optimize,
    pub phase: Phase,
}

impl Request<'_> {
    /// The profile that it applies.
    pub fn profile(&self) -> Option<&Path> {
        match &self.phase {
            Phase::Refine(profile) | Phase::Apply(profile) => Some(profile),
            Phase::Instrument | Phase::Plain => None,
        }
    }

    pub fn is_final(&self) -> bool {
        matches!(self.phase, Phase::Apply(_) | Phase::Plain)
    }
}
