//! Findings, their waivers, and ending a command at a gate.

use std::collections::BTreeSet;
use std::path::Path;

use globset::Glob;

use crate::error::{Error, Result};
use crate::recipe::Gates;
use crate::record::{Gate, Record};

/// A gate shows this many findings, and counts the rest.
const MOST_SHOWN: usize = 20;

/// One fault in one file or workload, which a recipe can waive by its name.
#[derive(Clone, Debug)]
pub struct Finding {
    kind: &'static str,
    /// `KIND:FILE`.
    name: String,
    pub(super) detail: String,
    remedy: &'static str,
}

impl Finding {
    /// `detail` goes on from the file's name.
    pub fn new(kind: &'static str, file: &Path, detail: impl AsRef<str>, remedy: &'static str) -> Self {
        Self::about(kind, &file.to_string_lossy(), format!("{} {}", file.display(), detail.as_ref()), remedy)
    }

    pub(super) fn about(kind: &'static str, what: &str, detail: String, remedy: &'static str) -> Self {
        Self { kind, name: format!("{kind}:{what}"), detail, remedy }
    }

    pub(super) fn is_waived(&self, limits: &Gates) -> bool {
        limits.waive.iter().map(|pattern| pattern.trim()).any(|pattern| {
            pattern == self.name
                || Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(&self.name))
        })
    }
}

/// The gate that fails on any of `findings` that the recipe does not waive.
pub fn judge(name: &str, findings: Vec<Finding>, limits: &Gates, otherwise: impl ToString) -> Gate {
    let (waived, standing): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|finding| finding.is_waived(limits));
    let lines = |findings: &[Finding]| {
        let shown =
            findings.iter().take(MOST_SHOWN).map(|finding| format!("{} ({})", finding.detail, finding.name));
        let more = findings.len().checked_sub(MOST_SHOWN + 1).map(|more| format!("and {} more", more + 1));
        shown.chain(more).collect::<Vec<_>>()
    };
    let remedies: BTreeSet<_> = standing.iter().map(|finding| finding.remedy).collect();
    let example = standing.first().map(|first| {
        match standing.iter().filter(|other| other.kind == first.kind).count() {
            1 => first.name.clone(),
            _ => format!("{}:*", first.kind),
        }
    });
    let waiver =
        format!("To ship it as it is, waive the finding: gate.waive = [{:?}]", example.unwrap_or_default());
    let remedy = remedies.into_iter().chain([waiver.as_str()]).collect::<Vec<_>>().join("\n");
    Gate { waived: lines(&waived), ..Gate::new(name, &lines(&standing), &remedy, otherwise) }
}

/// Records `gates`, and ends the command if one of them failed.
pub fn pass_all(record: &mut Record, gates: impl IntoIterator<Item = Gate>) -> Result<()> {
    let mut passed = true;
    record.gates.extend(gates.into_iter().inspect(|gate| passed &= gate.passed));
    if passed { Ok(()) } else { Err(Error::Gate(Box::new(record.clone()))) }
}

pub fn pass(record: &mut Record, gate: Gate) -> Result<()> {
    pass_all(record, [gate])
}
