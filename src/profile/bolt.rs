//! BOLT's profiles: text, with one edge and its counts on each line.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::path::Path;

use super::multipliers;
use crate::error::Result;
use crate::store::files;

/// The count of each edge.
#[derive(Default)]
pub struct Edges(BTreeMap<String, u64>);

impl Edges {
    /// Adds the counts in a process's file, and removes the file.
    pub fn absorb(&mut self, file: &Path) -> Result<()> {
        for line in String::from_utf8_lossy(&files::read(file)?).lines() {
            // The last two fields are mispredictions, which instrumenting cannot see, and the count.
            let mut fields = line.rsplitn(3, ' ');
            if let (Some(Ok(count)), Some(edge)) = (fields.next().map(str::parse::<u64>), fields.nth(1)) {
                // A damaged file may hold any number, and the weighted sums must not overflow.
                *self.0.entry(edge.into()).or_default() += if count < 1 << 48 { count } else { 0 };
            }
        }
        files::remove(file)
    }

    fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

/// Writes the weighted sum, as for a compiler's profile, unless there is nothing to write.
pub fn merge(parts: &[(Edges, f64)], file: &Path) -> Result<()> {
    let parts: Vec<_> = parts.iter().filter(|(edges, _)| edges.total() > 0).collect();
    let factors =
        multipliers(&parts.iter().map(|(edges, weight)| (edges.total(), *weight)).collect::<Vec<_>>());
    let mut sums: BTreeMap<&str, u64> = BTreeMap::new();
    for ((edges, _), factor) in parts.iter().zip(factors) {
        edges.0.iter().for_each(|(edge, count)| *sums.entry(edge).or_default() += count * factor);
    }
    if sums.is_empty() {
        return Ok(());
    }
    let mut text = String::new();
    sums.iter()
        .for_each(|(edge, count)| writeln!(text, "{edge} 0 {count}").expect("a string takes any text"));
    files::write(file, text)
}
