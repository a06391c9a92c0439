//! gcc's profiles: a folder with one `.gcda` file for each object.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use super::function::Function;
use super::gcda::Gcda;
use super::raw::RawFile;
use crate::error::{Result, failed};
use crate::process::Cmd;
use crate::shim::evidence::gcc_fingerprint;
use crate::store::files;

fn parse(file: &Path) -> Result<Gcda> {
    Gcda::parse(&files::read(file)?).ok_or_else(|| failed!("{} is not a whole gcc profile", file.display()))
}

/// Adds the files that can be read into `data`, and counts those that cannot.
pub(super) fn gather(raw: &[RawFile], data: &Path) -> Result<usize> {
    let (mut sums, mut lost) = (BTreeMap::<_, Gcda>::new(), 0);
    for file in raw {
        match parse(&file.path) {
            Ok(counts) => sums.entry(&file.name).or_default().add(&counts, 1),
            Err(_) => lost += 1,
        }
    }
    sums.into_iter().try_for_each(|(name, sum)| files::write(&data.join(name), sum.to_bytes()))?;
    Ok(lost)
}

pub(super) fn merge(inputs: &[(&Path, u64)], data: &Path) -> Result<()> {
    let names = inputs.iter().map(|(folder, _)| files::walk(folder)).collect::<Result<Vec<_>>>()?;
    for name in names.into_iter().flatten().collect::<BTreeSet<_>>() {
        let mut sum = Gcda::default();
        for (folder, factor) in inputs.iter().filter(|(folder, _)| folder.join(&name).exists()) {
            sum.add(&parse(&folder.join(&name))?, *factor);
        }
        files::write(&data.join(name), sum.to_bytes())?;
    }
    Ok(())
}

pub(super) fn read(dump: &Path, data: &Path, notes: Option<&Path>) -> Result<Vec<Function>> {
    let names = notes.map(|notes| names(dump, notes)).transpose()?.unwrap_or_default();
    let mut found = Vec::new();
    for file in files::walk(data)? {
        for function in parse(&data.join(&file))?.functions {
            let [number, lines, flow] = function.identity[..] else { continue };
            let identity =
                format!("ident={number}, lineno_checksum={lines:#010x}, cfg_checksum={flow:#010x}");
            let (arcs, file) = (function.arcs(), files::text_of(file.with_extension("")).replace('#', "/"));
            let named = names.get(&identity);
            found.push(Function {
                symbol: named
                    .map(|own| own.0.clone())
                    .unwrap_or_else(|| format!("function {number} in {file}")),
                id: format!("{file} {number}"),
                fingerprint: gcc_fingerprint(&arcs),
                file: named.map(|own| own.1.clone()),
                total: arcs.iter().sum(),
                counters: arcs,
            });
        }
    }
    Ok(found)
}

/// Each function's name and file by its identity, from lines of `gcov-dump` like ``FUNCTION identity, `name' place``.
fn names(dump: &Path, notes: &Path) -> Result<HashMap<String, (String, String)>> {
    let mut names = HashMap::new();
    for some in files::list(notes)?.chunks(64) {
        let text = Cmd::new(dump).args(some).read()?;
        names.extend(text.lines().filter_map(|line| {
            let (identity, rest) = line.split_once(":FUNCTION ")?.1.split_once(", `")?;
            let (name, place) = rest.split_once('\'')?;
            Some((identity.to_string(), (name.to_string(), place.trim().split(':').next()?.to_string())))
        }));
    }
    Ok(names)
}
