//! Reading which functions a compiler applied counts to. Each is named by its fingerprint, as
//! `profile::Counts` spells it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use super::program::wire::RAW_COUNTS;
use crate::error::{At, Result};

fn lines(file: &Path) -> Result<impl Iterator<Item = String> + use<>> {
    let lines = BufReader::new(File::open(file).at("read", file)?).split(b'\n');
    Ok(lines.map_while(std::io::Result::ok).map(String::from_utf8_lossy_owned))
}

/// The functions in what LLVM printed to `file`, and all else that is there.
pub fn from_llvm(file: &Path) -> Result<(Vec<String>, String)> {
    let (mut applied, mut rest) = (Vec::new(), String::new());
    for line in lines(file)? {
        if let Some((name, hash)) =
            line.strip_prefix(RAW_COUNTS[0]).and_then(|own| own.rsplit_once(" Hash: "))
        {
            applied.push(format!("{name} {}", hash.trim()));
        } else if !RAW_COUNTS.iter().any(|start| line.starts_with(start)) {
            rest.extend([&line, "\n"]);
        }
    }
    Ok((applied, rest))
}

/// gcc's dump of its profile pass gives, for each function, the counters that it read.
pub fn from_gcc(dump: &Path) -> Result<Vec<String>> {
    let (mut applied, mut counters) = (Vec::new(), Vec::new());
    for line in lines(dump)? {
        if line.starts_with("Read edge from ") {
            counters.extend(line.rsplit_once("count:").and_then(|(_, count)| count.parse::<u64>().ok()));
        } else if line.ends_with(" edge counts read") {
            applied.push(gcc_fingerprint(&std::mem::take(&mut counters)));
        }
    }
    Ok(applied)
}

/// gcc's profiles hold no names, so a function is known by its counters.
pub fn gcc_fingerprint(counters: &[u64]) -> String {
    let squares = counters.iter().fold(0u64, |sum, count| sum.wrapping_add(count.wrapping_mul(*count)));
    format!("{} {} {squares}", counters.len(), counters.iter().sum::<u64>())
}
