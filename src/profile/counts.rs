//! A profile as a list of functions, and the shares that reports ask of it.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::function::Function;
use super::{gcov, llvm};
use crate::error::Result;
use crate::record::HotFunction;
use crate::toolchain::Profiler;

/// The functions that ran, the hottest first.
#[derive(Clone, Debug, Default)]
pub struct Counts(pub Vec<Function>);

impl Counts {
    /// `notes` is the folder of gcc's notes files, which give its functions their names.
    pub fn read(profiler: &Profiler, data: &Path, notes: Option<&Path>) -> Result<Self> {
        let mut functions = match profiler {
            Profiler::Llvm(profdata) => llvm::read(profdata, data)?,
            Profiler::Gcov { dump } => gcov::read(dump, data, notes)?,
        };
        functions.retain(|function| function.total > 0);
        functions.sort_by(|a, b| b.total.cmp(&a.total).then_with(|| a.id.cmp(&b.id)));
        Ok(Self(functions))
    }

    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |sum, function| sum.saturating_add(function.total))
    }

    /// Each demangled name's counts.
    pub fn by_name(&self) -> BTreeMap<String, u64> {
        let mut totals = BTreeMap::<String, u64>::new();
        for function in &self.0 {
            let total = totals.entry(demangle(&function.symbol)).or_default();
            *total = total.saturating_add(function.total);
        }
        totals
    }

    /// The share of the counts that a build did not apply, and the hottest functions among them.
    pub fn unapplied(&self, applied: &HashSet<String>) -> (f64, Vec<HotFunction>) {
        self.share_of(|function| !applied.contains(&function.fingerprint))
    }

    pub fn hottest(&self, most: usize, pick: impl Fn(&Function) -> bool) -> Vec<HotFunction> {
        let total = self.total().max(1) as f64;
        let hot = |function: &Function| HotFunction {
            name: demangle(&function.symbol),
            share: function.total as f64 / total,
        };
        self.0.iter().filter(|function| pick(function)).take(most).map(hot).collect()
    }

    fn share_of(&self, pick: impl Fn(&Function) -> bool) -> (f64, Vec<HotFunction>) {
        let picked = self
            .0
            .iter()
            .filter(|function| pick(function))
            .fold(0.0, |sum, function| sum + function.total as f64);
        ((picked / self.total().max(1) as f64).min(1.0), self.hottest(5, pick))
    }
}

pub(super) fn demangle(symbol: &str) -> String {
    let as_cpp =
        || cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?.demangle().ok();
    rustc_demangle::try_demangle(symbol)
        .ok()
        .map(|name| format!("{name:#}"))
        .or_else(as_cpp)
        .unwrap_or(symbol.into())
}
