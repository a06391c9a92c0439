//! gcc's profiles: a folder with one `.gcda` file for each object.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::counts::Function;
use crate::error::{At, Result};
use crate::process::{Cmd, Log};
use crate::shim::evidence::gcc_fingerprint;
use crate::store::files;

/// Moves the files that can be read to `data`, and counts those that cannot.
pub(super) fn gather(dump: &Path, raw: &Path, data: &Path) -> Result<usize> {
    let mut lost = 0;
    for file in files::walk(raw)? {
        // gcov-dump exits 0 whatever it is given.
        let listing = Cmd::new(dump).arg(raw.join(&file)).read()?;
        let is_whole = listing.contains("OBJECT_SUMMARY")
            && !listing.contains("read error")
            && !listing.contains("size mismatch");
        if is_whole { files::rename(&raw.join(&file), &data.join(&file))? } else { lost += 1 }
    }
    Ok(lost)
}

/// gcov-tool merges two folders at a time.
pub(super) fn merge(tool: &Path, inputs: &[(&Path, u64)], data: &Path, log: &Log) -> Result<()> {
    let Some(((first, factor), rest)) = inputs.split_first() else { return Ok(()) };
    files::copy_tree(first, data)?;
    let mut own_factor = *factor;
    for (other, factor) in rest {
        let next = data.with_extension("next");
        let merge = Cmd::new(tool).args(["merge", "-w", &format!("{own_factor},{factor}")]);
        merge.arg(data).arg(other).arg("-o").arg(&next).logged(log)?;
        files::remove(data)?;
        files::rename(&next, data)?;
        own_factor = 1;
    }
    Ok(())
}

pub(super) fn read(dump: &Path, data: &Path, notes: Option<&Path>) -> Result<Vec<Function>> {
    let mut names = HashMap::new();
    if let Some(notes) = notes.filter(|notes| notes.exists()) {
        each_line(dump, notes, &[], |_, line| {
            let name = || line.split_once('`')?.1.split_once('\'').map(|(name, _)| name.to_string());
            names.extend(function_id(line).zip(name()));
        })?;
    }
    let mut found: Vec<(String, String, Vec<u64>)> = Vec::new();
    let mut in_arcs = false;
    each_line(dump, data, &["-l"], |file, line| {
        if let Some(id) = function_id(line) {
            found.push((file.into(), id, Vec::new()));
        }
        match line
            .trim_start()
            .split_once(": ")
            .filter(|(offset, _)| offset.len() < 8 && offset.parse::<u32>().is_ok())
        {
            Some((_, values)) if in_arcs => {
                let values = values.split_whitespace().flat_map(str::parse::<u64>);
                found.last_mut().into_iter().zip([values]).for_each(|(last, values)| last.2.extend(values));
            }
            Some(_) => {}
            None => in_arcs = line.contains("COUNTERS arcs"),
        }
    })?;
    let function = |(file, id, counters): (String, String, Vec<u64>)| Function {
        symbol: names
            .get(&id)
            .cloned()
            .unwrap_or_else(|| format!("a function in {}", file.replace('#', "/"))),
        id: format!("{file} {id}"),
        fingerprint: gcc_fingerprint(&counters),
        total: counters.iter().sum(),
    };
    Ok(found.into_iter().map(function).collect())
}

/// Reads `FUNCTION ident=1, lineno_checksum=0x2, cfg_checksum=0x3`.
fn function_id(line: &str) -> Option<String> {
    Some(line.split_once(":FUNCTION ident=")?.1.split(", ").take(3).collect::<Vec<_>>().join(" "))
}

/// Calls `visit` with each file under `folder` and each line of its dump.
fn each_line(dump: &Path, folder: &Path, flags: &[&str], mut visit: impl FnMut(&str, &str)) -> Result<()> {
    let all: Vec<PathBuf> = files::walk(folder)?.into_iter().map(|file| Path::new(".").join(file)).collect();
    for some in all.chunks(256) {
        let text = Cmd::new(dump).args(flags).args(some).folder(folder).output(None)?;
        for line in BufReader::new(text).split(b'\n') {
            let line = String::from_utf8_lossy(&line.at("read", folder)?).into_owned();
            if let Some((file, rest)) = line.split_once(".gcda:").or_else(|| line.split_once(".gcno:")) {
                visit(file.trim_start_matches("./"), rest);
            }
        }
    }
    Ok(())
}
