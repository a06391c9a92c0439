//! What a report says, and in which order.

use super::{Block, bytes, percent, seconds};
use crate::record::{Benchmark, Comparison, FactorFacts, HotFunction, ProfileFacts, Record, Verdict};

pub(super) fn title(record: &Record) -> String {
    let subject = record
        .subject
        .as_ref()
        .map(|subject| format!(": {} {}", subject.name, subject.version.as_deref().unwrap_or("")));
    format!("pgoforge {}{}", record.command, subject.unwrap_or_default().trim_end())
}

pub(super) fn summary(record: &Record) -> Vec<Block> {
    let mut blocks = vec![Block::Paragraph(headline(record).join("\n"))];
    if let Some(benchmark) = &record.benchmark {
        let shown = if record.command == "run" { 1 } else { benchmark.comparisons.len() };
        blocks.extend(
            benchmark.comparisons.iter().take(shown).map(|comparison| timings(benchmark, comparison, false)),
        );
    }
    let mut lines: Vec<_> = record.profile.iter().flat_map(profile_lines).collect();
    let kept: Vec<_> =
        record.factors.iter().filter(|factor| factor.kept).map(|factor| factor.name.as_str()).collect();
    lines.extend((!kept.is_empty()).then(|| format!("Factors: {}.", kept.join(", "))));
    lines.extend(size_line(record));
    lines.extend(record.notes.iter().cloned());
    blocks.extend((!lines.is_empty()).then_some(Block::List(lines)));
    let programs = record.variants.get(1).filter(|_| record.command == "run" && record.passed());
    let published = programs
        .iter()
        .flat_map(|variant| &variant.programs)
        .map(|program| format!("Published {}", record.folder.join(program).display()));
    let last: Vec<_> =
        published.chain([format!("Report: {}", record.folder.join("report.md").display())]).collect();
    blocks.push(Block::Paragraph(last.join("\n")));
    blocks
}

pub(super) fn whole(record: &Record) -> Vec<Block> {
    let mut blocks: Vec<_> = headline(record).into_iter().map(Block::Paragraph).collect();
    blocks.extend(record.failure.clone().map(Block::Code));
    let mut section = |heading: &str, content: Vec<Block>| {
        let is_empty = |block: &Block| {
            matches!(block, Block::Table(rows) if rows.len() < 2)
                || matches!(block, Block::List(items) if items.is_empty())
        };
        let content: Vec<_> = content.into_iter().filter(|block| !is_empty(block)).collect();
        if !content.is_empty() {
            blocks.push(Block::Heading(heading.into()));
            blocks.extend(content);
        }
    };
    section("Notes", vec![Block::List(record.notes.clone())]);
    if let Some(benchmark) = &record.benchmark {
        for comparison in &benchmark.comparisons {
            section(
                &format!("Speed: {} against {}", comparison.candidate, benchmark.baseline),
                vec![timings(benchmark, comparison, true)],
            );
        }
    }
    section("Factors", factors(record));
    section("Profile", record.profile.iter().flat_map(profile).collect());
    let gates = record.gates.iter().map(|gate| {
        [gate.name.clone(), if gate.passed { "passed" } else { "FAILED" }.into(), gate.detail.clone()]
    });
    section("Gates", vec![table(["Gate", "Result", "Detail"], gates)]);
    let stages = record.stages.iter().map(|stage| {
        [stage.name.clone(), if stage.reused { "reused".into() } else { seconds(stage.seconds) }]
    });
    section("Timeline", vec![table(["Stage", "Time"], stages)]);
    section("Provenance", provenance(record));
    blocks
}

fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Block {
    Block::Table([header.map(String::from)].into_iter().chain(rows).map(Vec::from).collect())
}

fn headline(record: &Record) -> Vec<String> {
    let mut lines = Vec::new();
    let failed: Vec<_> = record.failed_gates().map(|gate| gate.name.as_str()).collect();
    if !record.passed() {
        let cause = if failed.is_empty() {
            "an error ended it".into()
        } else {
            format!("failed gate: {}", failed.join(", "))
        };
        lines.push(format!("{}: {cause}.", if record.command == "run" { "Not published" } else { "Failed" }));
    }
    let Some(benchmark) = &record.benchmark else { return lines };
    let input = if benchmark.held_out { "" } else { ", on TRAINING input" };
    let is_run = record.command == "run";
    for comparison in benchmark.comparisons.iter().take(if is_run { 1 } else { usize::MAX }) {
        let (name, baseline) = (&comparison.candidate, &benchmark.baseline);
        let claim = match comparison.verdict {
            Verdict::Faster => format!("Faster: {name} runs at"),
            Verdict::Slower => format!("Slower: {name} runs at"),
            Verdict::Same => format!("Not shown to be faster: {name} is the same within 3%, at"),
            Verdict::Inconclusive => {
                format!("Not shown to be faster: the timings are inconclusive, with {name} at")
            }
        };
        lines.push(format!("{claim} {} the speed of {baseline}{input}.", comparison.speedup));
    }
    lines.extend(is_run.then(|| credit(benchmark)).flatten());
    if is_run && !benchmark.held_out {
        lines.push("There is no held-out workload, so this figure comes from training input and flatters the result. Add --bench.".into());
    }
    lines
}

/// How a run's speedup divides among the source and its compiler, PGO and LTO, and the rest.
fn credit(benchmark: &Benchmark) -> Option<String> {
    let (result, steps) = benchmark.comparisons.split_first().filter(|(_, steps)| !steps.is_empty())?;
    let control = steps.iter().find(|step| step.candidate == "control").map(|step| step.speedup.estimate);
    let profiled = steps.iter().find(|step| step.candidate != "control");
    let (name, reached) = profiled
        .map_or(("PGO and LTO", result.speedup.estimate), |step| (&step.candidate, step.speedup.estimate));
    let source = control
        .map(|control| format!("a plain release build of this source gives {control:.3}x, "))
        .unwrap_or_default();
    let (own, rest) = (reached / control.unwrap_or(1.0), result.speedup.estimate / reached);
    Some(format!("Of that, {source}{name} give {own:.3}x and the other factors {rest:.3}x."))
}

fn timings(benchmark: &Benchmark, comparison: &Comparison, in_full: bool) -> Block {
    let mut rows = vec![
        [
            "Workload",
            &benchmark.baseline,
            &comparison.candidate,
            "Speedup (95% interval)",
            "Peak memory",
            "CPU time",
            "Pairs",
        ]
        .map(String::from),
    ];
    for workload in &comparison.workloads {
        let (old, new) = (workload.baseline, workload.candidate);
        rows.push([
            workload.name.clone(),
            seconds(old.wall),
            seconds(new.wall),
            workload.speedup.to_string(),
            format!("{} to {}", bytes(old.memory), bytes(new.memory)),
            format!("{} to {}", seconds(old.cpu), seconds(new.cpu)),
            workload.pairs.to_string(),
        ]);
    }
    if comparison.workloads.len() > 1 {
        rows.push(["geometric mean", "", "", &comparison.speedup.to_string(), "", "", ""].map(String::from));
    }
    Block::Table(rows.iter().map(|row| row[..if in_full { 7 } else { 5 }].to_vec()).collect())
}

fn size_line(record: &Record) -> Option<String> {
    let [old, new, ..] = &record.variants[..] else { return None };
    (record.command == "run").then(|| format!("Size: {} to {}.", bytes(old.size), bytes(new.size)))
}

fn profile_lines(profile: &ProfileFacts) -> Vec<String> {
    let applied = format!("The final build applied {} of the training counts.", percent(profile.applied));
    let untrained = profile.untrained.map(|share| {
        let hottest = profile.untrained_functions.first().filter(|_| share >= 0.01);
        let example = hottest.map(|function| format!(", most of all {}", function.name)).unwrap_or_default();
        format!("{} of the held-out work ran in code that training never reached{example}.", percent(share))
    });
    [applied].into_iter().chain(untrained).collect()
}

fn profile(profile: &ProfileFacts) -> Vec<Block> {
    let functions = |header, list: &[HotFunction]| {
        table([header, "Share"], list.iter().map(|hot| [hot.name.clone(), percent(hot.share)]))
    };
    let workloads = profile
        .workloads
        .iter()
        .map(|part| [part.name.clone(), part.counts.to_string(), percent(part.share)]);
    vec![
        Block::List(profile_lines(profile)),
        table(["Training workload", "Counts", "Share after weighting"], workloads),
        functions("Hottest function that training never reached", &profile.untrained_functions),
        functions("Hottest function whose counts were not applied", &profile.unapplied),
    ]
}

fn factors(record: &Record) -> Vec<Block> {
    let change = |by: Option<i64>| {
        by.map(|by| format!("{}{}", if by < 0 { "-" } else { "+" }, bytes(by.unsigned_abs())))
            .unwrap_or_default()
    };
    let row = |factor: &FactorFacts| {
        let speedup = factor.speedup.map(|speedup| speedup.to_string()).unwrap_or_default();
        let kept = if factor.kept { "yes" } else { "no" }.into();
        [
            factor.name.clone(),
            kept,
            speedup,
            change(factor.size),
            change(factor.memory),
            factor.reason.clone(),
        ]
    };
    let header = ["Factor", "Kept", "Speedup on training work", "Size", "Peak memory", "Why"];
    let pin = record.pin.iter().flat_map(|pin| {
        [
            Block::Paragraph("These recipe lines pin the choice for later releases:".into()),
            Block::Code(pin.clone()),
        ]
    });
    [table(header, record.factors.iter().map(row))].into_iter().chain(pin).collect()
}

fn provenance(record: &Record) -> Vec<Block> {
    let machine = &record.machine;
    let mut facts = vec![
        ["started".into(), record.started.clone()],
        ["machine".into(), format!("{}, {} cores, {}", machine.cpu, machine.cores, machine.system)],
        ["pgoforge".into(), record.pgoforge.clone()],
    ];
    facts.extend(record.tools.iter().map(|(tool, version)| [tool.clone(), version.clone()]));
    if let Some(subject) = &record.subject {
        facts.push(["source".into(), format!("{} (SHA-256 {})", subject.source, subject.source_digest)]);
        facts.push(["build".into(), format!("{}, for {}", subject.system, subject.target)]);
    }
    let variants = record
        .variants
        .iter()
        .map(|variant| [variant.name.clone(), bytes(variant.size), variant.digest.clone()]);
    vec![table(["Fact", "Value"], facts), table(["Variant", "Size", "SHA-256"], variants)]
}
