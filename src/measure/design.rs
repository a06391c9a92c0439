//! Factorial designs: which combinations to build, and what their times say of each factor.

use nalgebra::DMatrix;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Series;
use super::stats::{Estimate, median};

/// One level of each factor.
pub type Row = Vec<usize>;

/// A factor, and one of its levels other than the first.
pub type Level = (usize, usize);

/// The speedup from one change of level; or, for two, how much more they give together than apart.
#[derive(Clone, Debug)]
pub struct Term {
    pub levels: Vec<Level>,
    /// None if these rows cannot tell it from another term.
    pub effect: Option<Estimate>,
}

const TOLERANCE: f64 = 1e-7;

/// The number of combinations, for factors with so many `levels` each.
pub fn combinations(levels: &[usize]) -> u64 {
    levels.iter().fold(1u64, |product, count| product.saturating_mul(*count as u64))
}

/// Every combination, or else `most` in which each level, and as far as can be each pair of levels,
/// is as common as any other.
pub fn rows(levels: &[usize], most: usize) -> Vec<Row> {
    let all = combinations(levels);
    if all <= most as u64 {
        let row = |mut number: usize| {
            let digit = |count: &usize| {
                let digit = number % count;
                number /= count;
                digit
            };
            let mut row: Row = levels.iter().rev().map(digit).collect();
            row.reverse();
            row
        };
        return (0..all as usize).map(row).collect();
    }
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut rows = vec![Row::new(); most];
    for count in levels {
        let mut column: Vec<_> = (0..most).map(|index| index % count).collect();
        column.shuffle(&mut rng);
        rows.iter_mut().zip(column).for_each(|(row, level)| row.push(level));
    }
    // Swaps within a column keep it even. The squares of the rows' likenesses add up to the squares
    // of the counts of pairs of levels (Xu, 2003), and higher powers keep rows from repeating.
    let likeness = |rows: &[Row], index: usize| -> usize {
        let shared = |other: &Row| other.iter().zip(&rows[index]).filter(|(a, b)| a == b).count();
        rows.iter().map(shared).map(|same| same * same + usize::from(same == levels.len()) * 1000).sum()
    };
    for _ in 0..(100 * most * levels.len()).min(20_000_000 / (most * levels.len())) {
        let (one, other, factor) =
            (rng.random_range(0..most), rng.random_range(0..most), rng.random_range(0..levels.len()));
        let swap = |rows: &mut [Row]| {
            (rows[one][factor], rows[other][factor]) = (rows[other][factor], rows[one][factor])
        };
        let before = likeness(&rows, one) + likeness(&rows, other);
        swap(&mut rows);
        if likeness(&rows, one) + likeness(&rows, other) > before {
            swap(&mut rows);
        }
    }
    rows.sort();
    rows.dedup();
    rows
}

/// Each series' speed against the typical one of its round, which takes out load that all shared.
pub fn speeds(series: &[Series]) -> Vec<Estimate> {
    let typical = |round: usize| median(&series.iter().map(|own| own.wall[round]).collect::<Vec<_>>());
    let typical: Vec<_> = (0..series[0].wall.len()).map(typical).collect();
    series.iter().map(|own| Estimate::paired(&typical, &own.wall)).collect()
}

/// A least-squares fit to the rows' `speeds`. Each main effect is averaged over the other factors' levels.
pub fn terms(levels: &[usize], rows: &[Row], speeds: &[Estimate]) -> Vec<Term> {
    let changes = || {
        levels.iter().enumerate().flat_map(|(factor, count)| (1..*count).map(move |level| (factor, level)))
    };
    let mains: Vec<Vec<Level>> = changes().map(|change| vec![change]).collect();
    let pairs = changes()
        .flat_map(|one| changes().filter(move |other| other.0 > one.0).map(move |other| vec![one, other]));
    let whole = [mains.clone(), pairs.collect()].concat();
    let solve = |model: &[Vec<Level>]| -> Vec<Term> {
        let centred = |row: &Row, (factor, level): &Level| {
            f64::from(row[*factor] == *level) - 1.0 / levels[*factor] as f64
        };
        let cell = |row: usize, column: usize| {
            model
                .get(column)
                .map_or(1.0, |term| term.iter().map(|level| centred(&rows[row], level)).product())
        };
        let design = DMatrix::from_fn(rows.len(), model.len() + 1, cell);
        let weights = design.clone().pseudo_inverse(TOLERANCE).expect("the tolerance is positive");
        // A term can be told from the others if fitting its own column gives back just that term.
        let recovered = &weights * design;
        let term = |(index, levels): (usize, &Vec<Level>)| {
            let parts: Vec<_> = speeds.iter().copied().zip(weights.row(index).iter().copied()).collect();
            let is_apart = (recovered[(index, index)] - 1.0).abs() < 1e-5;
            Term { levels: levels.clone(), effect: is_apart.then(|| Estimate::sum(&parts)) }
        };
        model.iter().enumerate().map(term).collect()
    };
    // A main effect that some interaction hides is taken from the model without any.
    let mut terms = if whole.len() < 2 * rows.len() { solve(&whole) } else { Vec::new() };
    for (index, plain) in solve(&mains).into_iter().enumerate() {
        match terms.get_mut(index) {
            Some(term) => term.effect = term.effect.or(plain.effect),
            None => terms.push(plain),
        }
    }
    terms
}

#[cfg(test)]
mod tests {
    use super::super::stats::tests::noisy;
    use super::*;

    fn study(levels: &[usize], rows: &[Row], seed: u64, speedup: impl Fn(&Row) -> f64) -> Vec<Term> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let series = |row: &Row| {
            let mut series = Series::default();
            series.wall = (0..30).map(|_| noisy(&mut rng, 1.0 / speedup(row))).collect();
            series
        };
        terms(levels, rows, &speeds(&rows.iter().map(series).collect::<Vec<_>>()))
    }

    fn holds(terms: &[Term], levels: &[Level], planted: f64) -> bool {
        let found = terms.iter().find(|term| term.levels == levels).unwrap().effect.unwrap().interval();
        assert!((found.estimate / planted - 1.0).abs() < 0.05, "{levels:?}: {found}");
        found.low <= planted && planted <= found.high
    }

    fn by(row: &Row, factor: usize, gains: &[f64]) -> f64 {
        gains[row[factor]]
    }

    #[test]
    fn planted_effects_and_an_interaction_are_recovered() {
        let levels = [3, 2, 2, 2];
        let speedup = |row: &Row| {
            let together = if row[1] == 1 && row[2] == 1 { 1.21 } else { 1.0 };
            by(row, 0, &[1.0, 1.3, 0.9]) * by(row, 1, &[1.0, 0.8]) * together
        };
        let planted: [(&[Level], f64); 7] = [
            (&[(0, 1)], 1.3),
            (&[(0, 2)], 0.9),
            (&[(1, 1)], 0.8 * 1.1),
            (&[(2, 1)], 1.1),
            (&[(3, 1)], 1.0),
            (&[(1, 1), (2, 1)], 1.21),
            (&[(0, 1), (3, 1)], 1.0),
        ];
        let each = (0..40).map(|seed| study(&levels, &rows(&levels, 32), seed, speedup));
        let held = each.map(|terms| planted.iter().filter(|(levels, by)| holds(&terms, levels, *by)).count());
        assert!(held.sum::<usize>() >= 40 * 7 * 92 / 100);
    }

    #[test]
    fn a_fraction_is_balanced_and_still_gives_each_main_effect() {
        let levels = [3, 2, 2, 2, 2, 2, 2];
        let rows = rows(&levels, 24);
        assert_eq!(rows.len(), 24);
        for (factor, count) in levels.iter().enumerate() {
            (0..*count).for_each(|level| {
                assert_eq!(rows.iter().filter(|row| row[factor] == level).count(), 24 / count)
            });
        }
        let terms = study(&levels, &rows, 1, |row| by(row, 0, &[1.0, 1.1, 1.2]) * by(row, 4, &[1.0, 0.7]));
        let planted = [((0, 2), 1.2), ((4, 1), 0.7), ((6, 1), 1.0)];
        assert!(planted.iter().filter(|(level, by)| holds(&terms, &[*level], *by)).count() >= 2);
    }

    #[test]
    fn a_level_that_never_built_gets_no_figure_and_spoils_no_other() {
        let levels = [2, 2, 2];
        let mut rows = rows(&levels, 32);
        rows.retain(|row| row[1] == 0);
        let terms = study(&levels, &rows, 1, |row| by(row, 0, &[1.0, 1.5]));
        assert!(terms[1].effect.is_none());
        assert!((terms[0].effect.unwrap().interval().estimate - 1.5).abs() < 0.05);
    }
}
