//! The same-program gate: what two trees show without being run, where no workload goes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::bytes::Regex;

use super::evidence::{Evidence, Stage};
use super::finding::{Finding, judge, pass};
use crate::builder::Variant;
use crate::error::Result;
use crate::recipe::Libc;
use crate::record::Record;
use crate::store::{Digest, files};
use crate::toolchain::elf::Binary;
use crate::toolchain::interface::Interface;
use crate::toolchain::{heap_users, is_runtime_library, traits};

const BY_BUILD: &str = "Have the project install the same files each time, whatever its compiler's flags.";
const BY_COMPILER: &str = "Set `optimize.compiler` to `own`, and look at `optimize.flags`.";
const BY_LTO: &str = "Mark what LTO must keep with `__attribute__((used))` or `#[used]`, set `optimize.lto` to `off`, \
    or turn off the factor that the report names.";
const BY_LINK: &str = "Look at `optimize.flags`, or turn off the factor that the report names.";
const BY_TEXT: &str = "Keep `{cflags}` and `{ldflags}` out of what the project installs.";

pub(super) fn check(evidence: &Evidence<'_>, record: &mut Record) -> Result<()> {
    if evidence.own.is_none() {
        record.notes.push(
            "With `build.control` off, the result's files were not compared with the project's own build."
                .into(),
        );
        return Ok(());
    }
    let same =
        "its files, libraries, exports, constructors and sections are those of the project's own build";
    pass(record, judge("same-program", findings(evidence)?, &evidence.recipe.gate, same))
}

pub(super) fn findings(evidence: &Evidence<'_>) -> Result<Vec<Finding>> {
    let Some(own) = evidence.own.map(Variant::shipped) else { return Ok(Vec::new()) };
    let (tree, names, mut found) = (evidence.variant.shipped().tree, evidence.files()?, Vec::new());
    if evidence.stage != Stage::Candidate {
        let theirs = files::walk(&own.tree)?.into_iter().chain(files::folders(&own.tree)?.into_keys());
        let lost = theirs.filter(|name| tree.join(name).symlink_metadata().is_err());
        found.extend(
            lost.filter(|name| !is_named_by_build_id(name))
                .map(|name| Finding::new("files", &name, "is missing", BY_BUILD)),
        );
    }
    let marks = regex::escape(&files::text_of(evidence.store.path("")))
        + r"[\w./-]*|\bclang\b|-f(cs-)?profile-[a-z-]+|-flto\b";
    let marks = Regex::new(&marks).expect("escaped");
    let known: BTreeMap<_, _> =
        [&own.tree, &tree].into_iter().flat_map(|tree| evidence.store.known_digests(tree)).collect();
    let digest = |file: &Path| known.get(file).cloned().map_or_else(|| Digest::of_file(file), Ok);
    for name in names.iter().filter(|name| !is_named_by_build_id(name)) {
        let (theirs, ours) = (own.tree.join(name), tree.join(name));
        let mut add = |kind, detail: String, remedy| found.push(Finding::new(kind, name, detail, remedy));
        if theirs.symlink_metadata().is_err() {
            add("files", "is not in the project's own build".into(), BY_BUILD);
            continue;
        }
        let ([old_link, new_link], modes) = (
            [&theirs, &ours].map(|file| file.read_link().ok()),
            [files::mode(&theirs)?, files::mode(&ours)?],
        );
        if old_link != new_link {
            add("files", "leads elsewhere than in the project's own build".into(), BY_BUILD);
        } else if modes[0] != modes[1] {
            add("files", format!("has mode {:o}, and not {:o}", modes[1], modes[0]), BY_BUILD);
        } else if new_link.is_some() && !evidence.variant.programs.contains(name)
            || digest(&theirs)? == digest(&ours)?
        {
            continue;
        } else if let Some(old) = Side::read(&theirs) {
            match Side::read(&ours) {
                Some(new) => compare(evidence, name, &old, &new)
                    .into_iter()
                    .for_each(|(kind, detail, remedy)| add(kind, detail, remedy)),
                None => add("files", "is no binary, unlike the project's own".into(), BY_BUILD),
            }
        } else if let Some(mark) = new_mark(&theirs, &ours, &marks)? {
            add("text", format!("names `{mark}`, unlike the project's own build"), BY_TEXT);
        }
    }
    Ok(found)
}

/// Debug information is filed under a digest of the code.
fn is_named_by_build_id(name: &Path) -> bool {
    name.parent().is_some_and(|folder| folder.iter().any(|part| part == ".build-id"))
}

/// The first of `marks` that only the text file `ours` has.
fn new_mark(theirs: &Path, ours: &Path, marks: &Regex) -> Result<Option<String>> {
    let [old, new] = [files::read(theirs)?, files::read(ours)?];
    let known: BTreeSet<_> = marks.find_iter(&old).map(|found| found.as_bytes()).collect();
    let mut added = marks.find_iter(&new).map(|found| found.as_bytes()).filter(|mark| !known.contains(mark));
    Ok(added.next().filter(|_| !new.contains(&0)).map(|mark| String::from_utf8_lossy(mark).into()))
}

struct Side {
    binary: Binary,
    interface: Interface,
    /// `glibc` or `musl`, if the file shows it.
    libc: Option<&'static str>,
}

impl Side {
    fn read(path: &Path) -> Option<Self> {
        let binary = Binary::read(path)?;
        Some(Self { libc: traits::libc(path, &binary), interface: Interface::read(path)?, binary })
    }
}

/// At most a few names, in a sentence.
fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    let more = names.len().checked_sub(6).map(|more| format!(" and {} more", more + 1)).unwrap_or_default();
    (!names.is_empty()).then(|| names[..names.len().min(5)].join(", ") + &more)
}

/// The kind, the detail and the remedy of each way in which a binary differs.
fn compare(
    evidence: &Evidence<'_>,
    name: &Path,
    old: &Side,
    new: &Side,
) -> Vec<(&'static str, String, &'static str)> {
    let (asked, is_instrumented) = (&evidence.recipe.optimize, evidence.stage == Stage::Instrumented);
    let (was, is) = (&old.interface, &new.interface);
    let changes_libc = asked.static_libc || asked.libc != Libc::Own;
    let libc = |side: &Side| {
        format!(
            "{} by {}",
            side.libc.unwrap_or("no libc"),
            side.interface.loader.as_deref().unwrap_or("itself")
        )
    };
    // A program with no libc borrows one to write its counts.
    let is_compared = !changes_libc && old.libc.zip(new.libc).is_some();
    let other_libc = (is_compared && libc(old) != libc(new))
        .then(|| format!("runs on {}, and not on {}", libc(new), libc(old)));

    // A plugin may count on any library that its host has loaded.
    let has_plugins = old.binary.is_library || was.imports.contains("dlopen");
    let is_missed = |library: &&String| {
        !evidence.is_linked_in(library)
            && !library.starts_with("ld-")
            && (has_plugins || !is_runtime_library(library))
    };
    let lost_libraries =
        list(old.binary.needed.difference(&new.binary.needed).filter(is_missed)).filter(|_| !changes_libc);

    let added = || evidence.edits.values().flat_map(|edit| &edit.first);
    let ours: BTreeSet<_> =
        added().flat_map(|object| heap_users::visible_definitions(object)).flatten().collect();
    let is_ours = |export: &&String| ours.contains(export.split('@').next().unwrap_or_default());
    let lost_exports = list(was.exports.difference(&is.exports)).filter(|_| !changes_libc);
    let new_exports = list(
        is.exports.difference(&was.exports).filter(|own| !is_instrumented && !changes_libc && !is_ours(own)),
    );

    // LTO joins constructors, and runs some while it compiles. A link must leave them as LTO did.
    let unedited =
        Interface::read(&evidence.unedited.shipped().tree.join(name)).filter(|_| !evidence.edits.is_empty());
    let ours: u64 = added().filter_map(|object| Interface::read(object)).map(|own| own.constructors).sum();
    let expected =
        unedited.map_or(0..=was.constructors.max(1), |own| own.constructors..=own.constructors + ours);
    let links_more = changes_libc || evidence.edits.values().any(|edit| !edit.static_libraries.is_empty());
    let is_odd = !is_instrumented
        && !expected.contains(&is.constructors)
        && !(links_more && is.constructors > *expected.end());
    let constructors = is_odd
        .then(|| format!("has {} constructors, where it should have {}", is.constructors, expected.end()));

    let is_changed = |(name, size): &(&String, &Option<u64>)| {
        // glibc's own tables follow the parts of it that a static program happens to use.
        let is_libcs = name.starts_with("__libc") || changes_libc && *name == ".note.ABI-tag";
        is.sections.get(*name) != Some(size) && !is_libcs
    };
    let sections = list(was.sections.iter().filter(is_changed).map(|(name, _)| name));
    let (old, new) = (&old.binary, &new.binary);
    let differs = |what: &str, was: String, is: String| {
        (was != is).then(|| format!("has {is} as {what}, where the project's own build has {was}"))
    };
    let shown = |text: &Option<String>| text.as_ref().map_or("none".into(), |text| format!("`{text}`"));
    let all = [
        ("libc", other_libc, BY_COMPILER),
        ("libraries", lost_libraries.map(|names| format!("no longer loads {names}")), BY_LINK),
        ("exports", lost_exports.map(|names| format!("no longer exports {names}")), BY_LTO),
        ("exports", new_exports.map(|names| format!("also exports {names}")), BY_LINK),
        ("exports", differs("its library name", shown(&old.soname), shown(&new.soname)), BY_LINK),
        ("constructors", constructors, BY_LINK),
        ("sections", sections.map(|names| format!("has lost or changed the section {names}")), BY_LTO),
        ("run-path", differs("its run path", shown(&old.runpath), shown(&new.runpath)), BY_LINK),
        ("stack", differs("its stack size", old.stack_size.to_string(), new.stack_size.to_string()), BY_LINK),
    ];
    all.into_iter().filter_map(|(kind, detail, remedy)| Some((kind, detail?, remedy))).collect()
}
