//! One of gcc's `.gcda` files, as gcc 11 and later write it (see gcc's `gcov-io.h`).
//!
//! `gcov-tool merge` would do the adding, but gcc 12's crashes on the value counters of real programs.

use std::collections::BTreeMap;

const MAGIC: u32 = u32::from_be_bytes(*b"gcda");
const FUNCTION: u32 = 0x0100_0000;
const SUMMARY: u32 = 0xa100_0000;
const ARCS: u32 = 0x01a1_0000;
/// gcc's own limit on the values that it tracks at one site.
const MOST_VALUES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gcda {
    header: Vec<u32>,
    /// The number of runs and the sum of their highest counts, then whatever later versions add.
    summary: Vec<u32>,
    pub functions: Vec<Function>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    /// Its number and two checksums. Empty where the linker chose another object's copy.
    pub identity: Vec<u32>,
    /// By tag.
    counters: BTreeMap<u32, Vec<i64>>,
}

impl Function {
    pub fn arcs(&self) -> Vec<u64> {
        self.counters.get(&ARCS).into_iter().flatten().map(|count| *count as u64).collect()
    }
}

/// Since gcc 12, a file has a checksum, and lengths count bytes and not words.
fn is_recent(version: u32) -> bool {
    version.to_be_bytes()[..2] >= b"B2"[..]
}

impl Gcda {
    /// None for a file that is cut short or is something else.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let words: Vec<u32> = bytes.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word)).collect();
        let recent = is_recent(*words.get(1).filter(|_| words[0] == MAGIC)?);
        let (header, mut rest) = words.split_at_checked(if recent { 4 } else { 3 })?;
        let mut file = Self { header: header.into(), ..Self::default() };
        while rest != [0] {
            let (&[tag, length], after) = rest.split_first_chunk()?;
            let size = (length as i32).unsigned_abs() as usize / if recent { 4 } else { 1 };
            // A negative length stands for that many zeros.
            let stored = if (length as i32) < 0 { 0 } else { size };
            let body;
            (body, rest) = after.split_at_checked(stored).filter(|_| size < 1 << 24)?;
            match tag {
                SUMMARY => file.summary = body.into(),
                FUNCTION => file.functions.push(Function { identity: body.into(), ..Function::default() }),
                _ => {
                    let mut counts: Vec<_> = body
                        .as_chunks()
                        .0
                        .iter()
                        .map(|&[low, high]| i64::from(high) << 32 | i64::from(low))
                        .collect();
                    counts.resize(size / 2, 0);
                    file.functions.last_mut()?.counters.insert(tag, counts);
                }
            }
        }
        Some(file)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let unit = if is_recent(self.header[1]) { 4 } else { 1 };
        let mut words = self.header.clone();
        let mut record =
            |tag: u32, body: &[u32]| words.extend([tag, body.len() as u32 * unit].iter().chain(body));
        record(SUMMARY, &self.summary);
        for function in &self.functions {
            record(FUNCTION, &function.identity);
            for (tag, counts) in &function.counters {
                record(
                    *tag,
                    &counts
                        .iter()
                        .flat_map(|count| [*count as u32, (count >> 32) as u32])
                        .collect::<Vec<_>>(),
                );
            }
        }
        words.into_iter().chain([0]).flat_map(u32::to_ne_bytes).collect()
    }

    /// Adds `factor` times the counts of another file for the same object.
    pub fn add(&mut self, other: &Self, factor: u64) {
        if self.header.is_empty() {
            (self.header, self.summary) = (other.header.clone(), other.summary.clone());
            self.summary.iter_mut().take(2).for_each(|word| *word = 0);
        }
        for ((own, theirs), factor) in self.summary.iter_mut().zip(&other.summary).zip([1, factor as u32]) {
            *own = own.saturating_add(theirs.saturating_mul(factor));
        }
        self.functions.resize_with(self.functions.len().max(other.functions.len()), Function::default);
        for (own, theirs) in
            self.functions.iter_mut().zip(&other.functions).filter(|(_, theirs)| !theirs.identity.is_empty())
        {
            own.identity.clone_from(&theirs.identity);
            for (tag, counts) in &theirs.counters {
                add_counters(*tag, own.counters.entry(*tag).or_default(), counts, factor as i64);
            }
        }
    }
}

/// The kinds are numbered as in gcc's `gcov-counter.def`.
fn add_counters(tag: u32, own: &mut Vec<i64>, theirs: &[i64], factor: i64) {
    let combine: &dyn Fn(i64, i64) -> i64 = match tag.wrapping_sub(ARCS) >> 17 {
        0..=2 | 5 => &|own, theirs| own.saturating_add(theirs.saturating_mul(factor)),
        3 | 4 => return *own = add_values(own, theirs, factor),
        // The order in which functions first ran; 0 is never.
        7 => &|own, theirs| if own == 0 || theirs == 0 { own | theirs } else { own.min(theirs) },
        _ => &|own, theirs| own | theirs,
    };
    own.resize(theirs.len(), 0);
    own.iter_mut().zip(theirs).for_each(|(own, theirs)| *own = combine(*own, *theirs));
}

/// Each site is a total, which is negative if values were dropped; a number of values; and each
/// value with its count.
fn add_values(own: &[i64], theirs: &[i64], factor: i64) -> Vec<i64> {
    fn site<'a>(rest: &mut &'a [i64]) -> Option<(i64, &'a [[i64; 2]])> {
        let (&[total, count], after) = rest.split_first_chunk()?;
        let pairs;
        (pairs, *rest) = after.split_at_checked(usize::try_from(count).ok()?.checked_mul(2)?)?;
        Some((total, pairs.as_chunks().0))
    }
    let (mut own, mut theirs, mut sum) = (own, theirs, Vec::new());
    while let Some((their_total, their_pairs)) = site(&mut theirs) {
        let (own_total, own_pairs) = site(&mut own).unwrap_or_default();
        let mut counts: BTreeMap<i64, i64> = own_pairs.iter().map(|&[value, count]| (value, count)).collect();
        for [value, count] in their_pairs {
            let own = counts.entry(*value).or_default();
            *own = own.saturating_add(count.saturating_mul(factor));
        }
        let mut pairs: Vec<_> = counts.into_iter().collect();
        pairs.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let sign = if own_total < 0 || their_total < 0 || pairs.len() > MOST_VALUES { -1 } else { 1 };
        pairs.truncate(MOST_VALUES);
        let total =
            own_total.saturating_abs().saturating_add(their_total.saturating_abs().saturating_mul(factor));
        sum.extend([sign * total, pairs.len() as i64]);
        sum.extend(pairs.into_iter().flat_map(|(value, count)| [value, count]));
    }
    sum
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn file(arcs: &[i64], values: &[i64]) -> Gcda {
        let counters = [(ARCS, arcs.into()), (ARCS + (3 << 17), values.into())].into();
        let header = vec![MAGIC, u32::from_be_bytes(*b"B22*"), 1, 2];
        Gcda { header, summary: vec![1, 5], functions: vec![Function { identity: vec![7, 8, 9], counters }] }
    }

    #[test]
    fn arcs_and_values_are_added_by_weight() {
        let mut sum = Gcda::default();
        sum.add(&file(&[1, 2], &[3, 1, 40, 3, 0, 0]), 10);
        sum.add(&file(&[5, 0], &[-9, 2, 41, 1, 40, 2, 1, 1, 6, 1]), 1);
        assert_eq!(
            sum,
            Gcda { summary: vec![2, 55], ..file(&[15, 20], &[-39, 2, 40, 32, 41, 1, 1, 1, 6, 1]) }
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_whole_file_reads_back_and_a_cut_one_does_not(counts in proptest::collection::vec(any::<i64>(), 1..9), cut in 1..40usize) {
            let (whole, mut sum) = (file(&counts, &counts), Gcda::default());
            let bytes = whole.to_bytes();
            prop_assert_eq!(Gcda::parse(&bytes[..bytes.len() - cut]), None);
            sum.add(&whole, 3);
            prop_assert_eq!(Gcda::parse(&bytes), Some(whole));
        }
    }
}
