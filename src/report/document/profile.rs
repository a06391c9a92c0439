//! A report's account of the profile: how much of it was applied, and advice on training.

use super::parts::table;
use crate::record::{Coverage, HotFunction, ProfileFacts, Record};
use crate::report::block::Block;
use crate::report::percent;

/// Training is called narrow if it neglects this share of one held-out workload.
const NARROW: f64 = 0.1;

pub(super) fn summary(record: &Record, profile: &ProfileFacts) -> Vec<String> {
    if record.command == "merge" {
        return Vec::new();
    }
    let mut lines =
        vec![format!("The final build applied {} of the training counts.", percent(profile.applied))];
    lines.extend(profile.coverage.as_ref().map(coverage).or_else(|| untrained(profile)));
    if let [slowest, others @ ..] = &profile.redundant[..] {
        let time = percent(profile.redundant.iter().map(|own| own.time).sum());
        let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        lines.push(format!(
            "The profile would be much the same without {}{others}, for {time} less training time.",
            slowest.name
        ));
    }
    lines.extend(profile.changes.iter().map(|change| format!("Changed since the bundle was made: {change}")));
    lines
}

fn coverage(coverage: &Coverage) -> String {
    let (overlap, neglected) = (percent(coverage.overlap), percent(coverage.neglected));
    let figures =
        format!("overlaps the held-out profile by {overlap}, and neglects {neglected} of that work");
    let Some(worst) = coverage.workloads.first().filter(|worst| worst.share >= NARROW) else {
        return format!("Training {figures}.");
    };
    let places = [&coverage.folders, &coverage.functions].into_iter().flat_map(|all| all.first());
    let places = places.map(|own| format!("`{}`", own.name)).collect::<Vec<_>>().join(" and ");
    format!(
        "Training is narrow: it {figures}, most of all in {places}. Add training work like `{}`, with other inputs.",
        worst.name
    )
}

fn untrained(profile: &ProfileFacts) -> Option<String> {
    Some(format!(
        "{} of the held-out work ran in functions that training never reached.",
        percent(profile.untrained?)
    ))
}

pub(super) fn section(record: &Record, profile: &ProfileFacts) -> Vec<Block> {
    let shares = |header, list: &[HotFunction]| {
        table(header, list.iter().map(|hot| [hot.name.clone(), percent(hot.share)]))
    };
    let workloads = profile
        .workloads
        .iter()
        .map(|part| [part.name.clone(), part.counts.to_string(), percent(part.share)]);
    let (mut lines, coverage) = (summary(record, profile), profile.coverage.clone().unwrap_or_default());
    lines.extend(profile.coverage.as_ref().and_then(|_| untrained(profile)));
    vec![
        Block::List(lines),
        table(["Training workload", "Counts", "Share after weighting"], workloads),
        table(
            ["Adds nothing to the rest of training", "Share of training's time"],
            profile.redundant.iter().map(|own| [own.name.clone(), percent(own.time)]),
        ),
        shares(["Held-out workload", "Share that training neglects"], &coverage.workloads),
        shares(["Neglected folder or module", "Share of held-out work"], &coverage.folders),
        shares(["Neglected function", "Share of held-out work"], &coverage.functions),
        shares(["Hottest function that training never reached", "Share"], &profile.untrained_functions),
        shares(["Hottest function whose counts were not applied", "Share"], &profile.unapplied),
    ]
}
