//! A report's account of the build: its factors, its profile, and the releases before it.

use super::parts::{Section, shown, table};
use super::profile;
use crate::record::{FactorFacts, Record, Release};
use crate::report::block::Block;
use crate::report::chart::{self, Line};
use crate::report::{bytes, percent};

pub(super) fn summary(record: &Record) -> Vec<String> {
    let mut lines: Vec<_> = record.profile.iter().flat_map(|facts| profile::summary(record, facts)).collect();
    let kept: Vec<_> =
        record.factors.iter().filter(|factor| factor.kept).map(|factor| factor.name.as_str()).collect();
    lines.extend((!kept.is_empty()).then(|| format!("Factors: {}.", kept.join(", "))));
    lines.extend(caveats(record));
    if let ([old, new, ..], true) = (&record.variants[..], record.has_result()) {
        lines.push(format!("Size: {} to {}.", bytes(old.size), bytes(new.size)));
    }
    lines
}

pub(super) fn sections(record: &Record) -> Vec<Section> {
    vec![
        ("Factors".into(), factors(record)),
        ("Profile".into(), record.profile.iter().flat_map(|facts| profile::section(record, facts)).collect()),
        ("Releases".into(), trend(&record.trend)),
    ]
}

/// The races that are not the last word: those that are undecided, and those that huge pages helped to win.
fn caveats(record: &Record) -> Vec<String> {
    let undecided = record.factors.iter().filter(|factor| factor.undecided).filter_map(|factor| {
        let (name, expected) = (&factor.name, factor.expected?);
        let at_stake = |by: f64| percent((by - 1.0).max(0.0));
        Some(match factor.kept {
            true if expected.low >= 1.0 => format!("{name} was kept at {expected}"),
            true => format!(
                "{name} was kept at {expected}, and may cost up to {}",
                at_stake(expected.low.recip())
            ),
            false => format!(
                "{name} was left out at {expected}, and may have given up to {}",
                at_stake(expected.high)
            ),
        })
    });
    let undecided =
        undecided.map(|text| format!("A race is undecided: {text}. Run again to add pairs to it."));
    let leaning = record.factors.iter().filter(|factor| factor.kept).filter_map(|factor| {
        let (name, with, without) = (&factor.name, factor.speedup?, factor.without_huge_pages?);
        (without.high < with.low).then(|| {
            let [with, without] = [with, without].map(|found| format!("{:.2}x", found.estimate));
            format!("On training work {name} gave {with}, but only {without} where the kernel gives no huge pages.")
        })
    });
    undecided.chain(leaning).collect()
}

fn factors(record: &Record) -> Vec<Block> {
    let change = |by: Option<i64>| {
        by.map(|by| format!("{}{}", if by < 0 { "-" } else { "+" }, bytes(by.unsigned_abs())))
            .unwrap_or_default()
    };
    let row = |factor: &FactorFacts| {
        let [speedup, expected, small_pages] =
            [factor.speedup, factor.expected, factor.without_huge_pages].map(shown);
        let kept = if factor.kept { "yes" } else { "no" }.into();
        [
            factor.name.clone(),
            kept,
            speedup,
            small_pages,
            expected,
            change(factor.size),
            change(factor.memory),
            factor.reason.clone(),
        ]
    };
    let header = [
        "Factor",
        "Kept",
        "Speedup on training work",
        "Without huge pages",
        "Expected",
        "Size",
        "Peak memory",
        "Why",
    ];
    let pin = record.pin.iter().flat_map(|pin| {
        [
            Block::Paragraph("These recipe lines pin the choice for later releases:".into()),
            Block::Code(pin.clone()),
        ]
    });
    let raced = record.factors.iter().filter_map(|factor| {
        Some((
            format!("{}{}", factor.name, if factor.kept { "" } else { ", left out" }),
            false,
            factor.speedup?,
        ))
    });
    [
        Block::List(caveats(record)),
        Block::Bars(chart::intervals(raced.collect())),
        table(header, record.factors.iter().map(row)),
    ]
    .into_iter()
    .chain(pin)
    .collect()
}

/// Each figure is a ratio from one run, so releases from different machines can stand side by side.
fn trend(releases: &[Release]) -> Vec<Block> {
    if releases.len() < 2 {
        return Vec::new();
    }
    // The axis is logarithmic, so powers of two lie evenly on it.
    let place = |index: usize| 2f64.powi(index as i32);
    let line = |name: &str, figure: fn(&Release) -> Option<crate::record::Interval>| {
        let known = || {
            releases.iter().enumerate().filter_map(|(index, release)| Some((place(index), figure(release)?)))
        };
        let points = known().map(|(x, found)| [x, found.estimate]).collect();
        Line {
            name: name.into(),
            points,
            spans: known().map(|(x, found)| [x, found.low, found.high]).collect(),
            ..Line::default()
        }
    };
    let level = Line {
        name: "no change".into(),
        points: vec![[1.0, 1.0], [place(releases.len() - 1), 1.0]],
        is_guide: true,
        ..Line::default()
    };
    let mut lines = vec![
        line("over its generic build", |own| own.speedup),
        line("over the release that it was gated against", |own| own.over_previous),
        level,
    ];
    lines.retain(|line| !line.points.is_empty());
    let names = releases
        .iter()
        .enumerate()
        .rev()
        .map(|(index, release)| (place(index), release.name.chars().take(10).collect()));
    vec![
        Block::Plots(vec![chart::plot("Speedup by release", lines, names.collect(), None)]),
        self::releases(releases),
    ]
}

pub(in crate::report) fn releases(releases: &[Release]) -> Block {
    let row = |own: &Release| {
        let revision = shown(own.revision.as_ref().map(|commit| commit.chars().take(12).collect::<String>()));
        let [over_generic, over_previous] = [own.speedup, own.over_previous]
            .map(|found| shown(found.map(|found| format!("{:.3}x", found.estimate))));
        [
            own.name.clone(),
            own.id.clone(),
            own.date.clone(),
            revision,
            over_generic,
            format!("{over_previous}{}", shown(own.previous.as_ref().map(|name| format!(" of {name}")))),
            own.toolchain.clone(),
            shown(own.llvm.as_ref()),
        ]
    };
    table(
        ["Release", "Id", "Date", "Revision", "Over generic", "Gated at", "Toolchain", "LLVM"],
        releases.iter().map(row),
    )
}
