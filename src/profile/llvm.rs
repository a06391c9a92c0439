//! LLVM's profiles, through `llvm-profdata`.

use std::io::{BufRead, BufReader};
use std::path::Path;

use super::function::Function;
use super::raw::RawFile;
use crate::error::{At, Result, survivable};
use crate::process::Log;
use crate::store::files;
use crate::toolchain::llvm::Tool;

/// Merges the raw files that can be read into `data`, and counts those that cannot.
pub(super) fn gather(profdata: &Tool, raw: &[RawFile], data: &Path) -> Result<usize> {
    let merge = |inputs: &[&Path]| {
        files::remove(data)?;
        let cmd = profdata.cmd().args(["merge", "--num-threads=1"]).args(inputs).arg("-o").arg(data);
        if inputs.is_empty() { Ok(()) } else { cmd.makes(data, None) }
    };
    // A crash leaves an empty file, which llvm-profdata would take without a word.
    let written: Vec<_> = raw
        .iter()
        .map(|file| &*file.path)
        .filter(|path| files::size(path).is_ok_and(|size| size > 0))
        .collect();
    if survivable(merge(&written))?.is_ok() {
        return Ok(raw.len() - written.len());
    }
    // A race between threads can leave a count that `show` takes and `merge` does not.
    let mut good = Vec::new();
    for file in written {
        good.extend(survivable(merge(&[file]))?.is_ok().then_some(file));
    }
    merge(&good).map(|()| raw.len() - good.len())
}

pub(super) fn merge(profdata: &Tool, inputs: &[(&Path, u64)], data: &Path, log: &Log) -> Result<()> {
    // Several threads would make the bytes of the result depend on their timing.
    let weighted =
        inputs.iter().map(|(file, factor)| format!("--weighted-input={factor},{}", file.display()));
    profdata
        .cmd()
        .args(["merge", "--num-threads=1"])
        .args(weighted)
        .arg("-o")
        .arg(data)
        .makes(data, Some(log))
}

pub(super) fn read(profdata: &Tool, data: &Path) -> Result<Vec<Function>> {
    let text = profdata.cmd().args(["merge", "--text", "-o", "-"]).arg(data).output(None)?;
    parse(BufReader::new(text)).at("read", data)
}

/// Each record is its name, then `# Func Hash:`, `# Num Counters:` and `# Counter Values:`.
fn parse(text: impl BufRead) -> std::io::Result<Vec<Function>> {
    let mut functions: Vec<Function> = Vec::new();
    let (mut name, mut previous, mut counting) = (String::new(), String::new(), false);
    for line in text.split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        counting &= !line.is_empty() && !line.starts_with('#');
        if line == "# Func Hash:" {
            name.clone_from(&previous);
        } else if previous == "# Func Hash:" {
            // A function that is private to its file has the file's name in front.
            // Before LLVM 18 a colon followed it, which Crystal's own names have too.
            let is_file = |(file, _): &(&str, &str)| {
                file.contains('.') && file.chars().all(|c| c.is_alphanumeric() || "./_-+".contains(c))
            };
            let parts = name.rsplit_once(';').or(name.split_once(':').filter(is_file));
            let (file, symbol) =
                parts.map_or((None, name.clone()), |(file, symbol)| (Some(file.into()), symbol.into()));
            let id = format!("{name} {line}");
            functions.push(Function {
                symbol,
                fingerprint: id.clone(),
                id,
                file,
                counters: Vec::new(),
                total: 0,
            });
        } else if line == "# Counter Values:" {
            counting = true;
        } else if let Some(function) = functions.last_mut().filter(|_| counting) {
            let count = line.parse().unwrap_or(0);
            function.counters.push(count);
            function.total = function.total.saturating_add(count);
        }
        previous = line;
    }
    Ok(functions)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn value_profiles_are_not_taken_for_counters() {
        let text = ":ir\na.c;f\n# Func Hash:\n7\n# Num Counters:\n2\n# Counter Values:\n3\n4\n# Num Value Kinds:\n1\n\ng\n# Func Hash:\n9\n";
        let found: Vec<_> =
            parse(text.as_bytes()).unwrap().into_iter().map(|f| (f.symbol, f.fingerprint, f.total)).collect();
        assert_eq!(found, [("f".into(), "a.c;f 7".into(), 7), ("g".into(), "g 9".into(), 0)]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_lines_give_at_most_one_function_for_each_hash(text in "((# Func Hash:|# Counter Values:|[0-9]{0,22}|.{0,4})\n){0,12}") {
            prop_assert!(parse(text.as_bytes()).unwrap().len() <= text.matches("# Func Hash:").count());
        }
    }
}
