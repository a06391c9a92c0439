//! How well a profile stands for other work: what it neglects, and what in it adds nothing.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::counts::{Counts, demangle};
use super::function::Function;
use crate::record::{Coverage, HotFunction};

/// gcc and LLVM take for hot the busiest blocks, which together hold this share of a profile's counts.
const HOT: f64 = 0.99;
/// A block is neglected if it is not hot in the profile, and other work spends this many times the share there.
const NEGLECT: f64 = 10.0;
/// How many functions and folders are named, and the least share for which one is.
const NAMED: (usize, f64) = (8, 0.0005);

/// Whether a part of training is worth a look, by its time and that of the `whole`.
pub fn is_slow(time: Duration, whole: Duration) -> bool {
    time >= Duration::from_millis(100) && time >= whole / 20
}

/// A profile, as each counter's share of its counts.
pub struct Shares {
    functions: HashMap<String, Vec<f64>>,
    total: f64,
    least_hot: f64,
}

/// Some work, held against a profile.
struct Fit<'a> {
    overlap: f64,
    /// Each function's part in the neglected share, and whether the profile lacks it altogether.
    neglected: Vec<(&'a Function, f64, bool)>,
}

impl Fit<'_> {
    fn neglected(&self) -> f64 {
        self.neglected.iter().map(|(_, share, _)| share).fold(0.0, |sum, share| sum + share)
    }
}

impl Shares {
    pub fn of(counts: &Counts) -> Self {
        let total = counts.total().max(1) as f64;
        let shares = |own: &Function| own.counters.iter().map(|count| *count as f64 / total).collect();
        Self::new(counts.0.iter().map(|own| (own.id.clone(), shares(own))).collect())
    }

    fn new(functions: HashMap<String, Vec<f64>>) -> Self {
        let mut all: Vec<_> = functions.values().flatten().copied().filter(|share| *share > 0.0).collect();
        all.sort_by(|a, b| b.total_cmp(a));
        let (total, mut sum) = (all.iter().sum::<f64>(), 0.0);
        let is_last = |share: &f64| {
            sum += share;
            sum >= HOT * total
        };
        Self {
            least_hot: all.into_iter().find(is_last).unwrap_or(f64::INFINITY),
            total: total.max(1e-12),
            functions,
        }
    }

    /// The rest of the profile, if that stands for `work`, which makes up this `share` of it.
    pub fn without(&self, work: &Counts, share: f64) -> Option<Self> {
        let (mut functions, each) = (self.functions.clone(), share / work.total().max(1) as f64);
        for function in &work.0 {
            let counters = functions.get_mut(&function.id).into_iter().flatten().zip(&function.counters);
            counters.for_each(|(left, own)| {
                *left = Some(*left - *own as f64 * each).filter(|rest| *rest > *left * 1e-6).unwrap_or(0.0)
            });
        }
        let rest = Self::new(functions);
        let fit = rest.fit(work);
        (fit.neglected() < 0.01 && fit.overlap >= 0.8).then_some(rest)
    }

    fn fit<'a>(&self, work: &'a Counts) -> Fit<'a> {
        let (total, mut fit) = (work.total().max(1) as f64, Fit { overlap: 0.0, neglected: Vec::new() });
        for function in &work.0 {
            let (trained, mut neglected) = (self.functions.get(&function.id), 0.0);
            for (index, count) in function.counters.iter().enumerate() {
                let (own, trained) =
                    (*count as f64 / total, trained.and_then(|all| all.get(index)).unwrap_or(&0.0));
                fit.overlap += own.min(trained / self.total);
                if *trained < self.least_hot && own > NEGLECT * trained / self.total {
                    neglected += own;
                }
            }
            fit.neglected.extend((neglected > 0.0).then_some((function, neglected, trained.is_none())));
        }
        fit
    }

    /// How well it stands for these workloads. Also gives the share of their counts in functions that it lacks,
    /// and the hottest of those.
    pub fn cover(
        &self,
        held_out: &[(&str, Counts)],
        folder_of: impl Fn(&Function) -> Option<String>,
    ) -> (Coverage, f64, Vec<HotFunction>) {
        let (mut coverage, say) = (Coverage::default(), 1.0 / held_out.len() as f64);
        let [mut functions, mut places, mut lacking] = [(); 3].map(|()| BTreeMap::<String, f64>::new());
        for (name, counts) in held_out {
            let fit = self.fit(counts);
            coverage.overlap += fit.overlap * say;
            coverage.neglected += fit.neglected() * say;
            coverage.workloads.push(HotFunction { name: name.to_string(), share: fit.neglected() });
            for (function, share, is_lacking) in fit.neglected {
                let name = demangle(&function.symbol);
                let place = (share >= NAMED.1).then(|| folder_of(function)).flatten();
                let named = [
                    (&mut places, place),
                    (&mut lacking, is_lacking.then(|| name.clone())),
                    (&mut functions, Some(name)),
                ];
                for (shares, name) in named {
                    name.into_iter().for_each(|name| *shares.entry(name).or_default() += share * say);
                }
            }
        }
        coverage.workloads.sort_by(|a, b| b.share.total_cmp(&a.share));
        let untrained = lacking.values().fold(0.0, |sum, share| sum + share);
        (
            Coverage { functions: largest(functions), folders: largest(places), ..coverage },
            untrained,
            largest(lacking),
        )
    }
}

fn largest(shares: BTreeMap<String, f64>) -> Vec<HotFunction> {
    let named = shares.into_iter().filter(|(_, share)| *share >= NAMED.1);
    let mut all: Vec<_> = named.map(|(name, share)| HotFunction { name, share }).collect();
    all.sort_by(|a, b| b.share.total_cmp(&a.share));
    all.truncate(NAMED.0);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(functions: &[(&str, &[u64])]) -> Counts {
        let function = |(name, counters): &(&str, &[u64])| Function {
            symbol: name.to_string(),
            id: name.to_string(),
            fingerprint: String::new(),
            file: None,
            counters: counters.to_vec(),
            total: counters.iter().sum(),
        };
        Counts(functions.iter().map(function).collect())
    }

    #[test]
    fn a_cold_branch_of_a_hot_function_is_neglected_and_a_warm_one_is_not() {
        let trained = Shares::of(&counts(&[("eval", &[9700, 299, 1])]));
        let held_out = counts(&[("eval", &[10, 40, 30]), ("print", &[20])]);
        let folder_of = |function: &Function| (function.symbol == "print").then(|| "io".into());
        let (coverage, untrained, _) = trained.cover(&[("a", held_out)], folder_of);
        let near = |found: f64, wanted: f64| (found - wanted).abs() < 1e-9;
        assert!(
            near(coverage.overlap, 0.13) && near(coverage.neglected, 0.5) && near(untrained, 0.2),
            "{coverage:?}"
        );
        assert_eq!((&*coverage.functions[0].name, &*coverage.folders[0].name), ("eval", "io"));
    }

    #[test]
    fn only_one_of_two_twins_can_be_done_without() {
        let (both, one) = (counts(&[("f", &[600, 200])]), counts(&[("f", &[3, 1])]));
        assert!(Shares::of(&both).without(&one, 0.5).unwrap().without(&one, 0.5).is_none());
    }
}
