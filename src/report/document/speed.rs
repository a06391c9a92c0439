//! A report's timings: variants, phases, compiled programs and modes.

use super::parts::{Section, shown, table};
use crate::record::{Benchmark, Comparison, Cost, Record, Verdict, Volume, WorkloadResult};
use crate::report::block::Block;
use crate::report::{bytes, chart, seconds};

/// A run's further comparisons only say how its gain divides.
fn foremost<'a>(record: &Record, benchmark: &'a Benchmark) -> &'a [Comparison] {
    let all = &benchmark.comparisons[..];
    if record.has_result() { &all[..all.len().min(1)] } else { all }
}

pub(super) fn headline(record: &Record) -> Vec<String> {
    let Some(benchmark) = &record.benchmark else {
        let is_untimed = record.has_result() && record.passed();
        return is_untimed.then(|| "Not shown to be faster: it was not timed.".into()).into_iter().collect();
    };
    let input = if benchmark.held_out { "" } else { ", on TRAINING input" };
    let claim = |comparison: &Comparison| {
        let name = &comparison.candidate;
        let claim = match comparison.verdict {
            Verdict::Faster => format!("Faster: {name} runs at"),
            Verdict::Slower => format!("Slower: {name} runs at"),
            Verdict::Same => format!("Not shown to be faster: {name} is the same within 3%, at"),
            Verdict::Inconclusive => {
                format!("Not shown to be faster: the timings are inconclusive, with {name} at")
            }
        };
        format!("{claim} {} the speed of {}{input}.", comparison.speedup, benchmark.baseline)
    };
    let mut lines: Vec<_> = foremost(record, benchmark).iter().map(claim).collect();
    let against_rivals =
        record.rivals.iter().flat_map(|rival| rival.comparisons.iter().map(move |own| (rival, own)));
    lines.extend(record.has_result().then(|| credit(benchmark)).flatten());
    lines.extend(against_rivals.map(|(rival, found)| {
        format!("Against the rival `{}`: {}, {}.", rival.baseline, found.verdict, found.speedup)
    }));
    if record.has_result() && record.verdict == Some(Verdict::Inconclusive) {
        lines.push("Run again to add pairs to these timings.".into());
    }
    if record.has_result() && !benchmark.held_out {
        lines.push("There is no held-out workload, so this figure comes from training input and flatters the result. Add --bench.".into());
    }
    let partial = benchmark
        .comparisons
        .iter()
        .take(1)
        .flat_map(Comparison::results)
        .filter(|result| result.untimed_inputs > 0);
    lines.extend(partial.map(|result| {
        format!("{} of the inputs of `{}` did not fit in `measure.time`.", result.untimed_inputs, result.name)
    }));
    if let Some(previous) = &record.previous {
        lines.extend(
            previous
                .comparisons
                .iter()
                .map(|found| format!("Against {}, timed again now: {}.", previous.baseline, found.speedup)),
        );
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
    let own =
        profiled.filter(|_| control.is_none()).map_or(format!("{own:.3}x"), |step| step.speedup.to_string());
    Some(format!("Of that, {source}{name} give {own} and the other factors {rest:.3}x."))
}

pub(super) fn summary(record: &Record) -> Vec<Block> {
    let main = record.benchmark.iter().map(|benchmark| (benchmark, foremost(record, benchmark)));
    let all = main.chain(record.modes.iter().map(|benchmark| (benchmark, &benchmark.comparisons[..])));
    let tables = all.flat_map(|(benchmark, comparisons)| {
        comparisons.iter().flat_map(|comparison| timings(benchmark, comparison, 5))
    });
    tables.chain((record.command == "compare").then(|| traits(record))).collect()
}

pub(super) fn sections(record: &Record) -> Vec<Section> {
    let mut sections = Vec::new();
    for benchmark in
        record.benchmark.iter().chain(&record.rivals).chain(&record.previous).chain(&record.modes)
    {
        for comparison in &benchmark.comparisons {
            let mut blocks = vec![Block::Bars(intervals(comparison))];
            blocks.extend(timings(benchmark, comparison, 7));
            blocks.push(throughput(benchmark, comparison));
            sections
                .push((format!("Speed: {} against {}", comparison.candidate, benchmark.baseline), blocks));
        }
    }
    sections.extend((record.study.is_none()).then(|| ("How the builds differ".into(), vec![traits(record)])));
    sections
}

fn intervals(comparison: &Comparison) -> chart::Bars {
    let rows = |result: &WorkloadResult| {
        let phases =
            result.phases.iter().filter_map(|phase| Some((phase.name.clone(), true, phase.speedup?)));
        [(result.name.clone(), false, result.speedup)].into_iter().chain(phases).collect::<Vec<_>>()
    };
    let mean = (comparison.workloads.len() > 1).then(|| ("geometric mean".into(), false, comparison.speedup));
    chart::intervals(
        comparison
            .workloads
            .iter()
            .flat_map(rows)
            .chain(mean)
            .chain(comparison.programs.iter().flat_map(rows))
            .collect(),
    )
}

/// The first `columns` of a table for the workloads, and of one for the programs that they compiled.
fn timings(benchmark: &Benchmark, comparison: &Comparison, columns: usize) -> [Block; 2] {
    let both = |old: Cost, new: Cost, show: fn(Cost) -> Option<String>| {
        shown(show(old).zip(show(new)).map(|(old, new)| format!("{old} to {new}")))
    };
    let draw = |results: &[WorkloadResult], has_mean: bool| {
        let are_programs = results.iter().any(|result| result.candidate.size.is_some());
        let row = |name: String, speedup: String, old: Cost, new: Cost, pairs: String| {
            let space = match are_programs {
                true => both(old, new, |cost| cost.size.map(bytes)),
                false => both(old, new, |cost| (cost.memory > 0).then(|| bytes(cost.memory))),
            };
            let cpu = both(old, new, |cost| (cost.cpu > 0.0).then(|| seconds(cost.cpu)));
            [name, seconds(old.wall), seconds(new.wall), speedup, space, cpu, pairs]
        };
        let [first, space] =
            if are_programs { ["Compiled program", "Size"] } else { ["Workload", "Peak memory"] };
        let header = [
            first,
            &benchmark.baseline,
            &comparison.candidate,
            "Speedup (95% interval)",
            space,
            "CPU time",
            "Pairs",
        ];
        let mut rows = vec![header.map(String::from)];
        for result in results {
            rows.push(row(
                result.name.clone(),
                result.speedup.to_string(),
                result.baseline,
                result.candidate,
                result.pairs.to_string(),
            ));
            rows.extend(result.phases.iter().map(|phase| {
                row(
                    format!("· {}", phase.name),
                    shown(phase.speedup),
                    phase.baseline,
                    phase.candidate,
                    String::new(),
                )
            }));
        }
        if has_mean && results.len() > 1 {
            rows.push(
                ["geometric mean", "", "", &comparison.speedup.to_string(), "", "", ""].map(String::from),
            );
        }
        Block::Table(rows.iter().map(|row| row[..columns].to_vec()).collect())
    };
    [draw(&comparison.workloads, true), draw(&comparison.programs, false)]
}

/// Bytes, tokens and lines per second.
pub(super) fn rates(volume: Volume, time: f64) -> [String; 3] {
    let rate = |count: u64| count as f64 / time.max(1e-9);
    let counted = |rate: f64| match rate {
        ..1e3 => format!("{rate:.0}/s"),
        ..1e6 => format!("{:.1}k/s", rate / 1e3),
        _ => format!("{:.2}M/s", rate / 1e6),
    };
    [
        format!("{}/s", bytes(rate(volume.bytes) as u64)),
        counted(rate(volume.tokens)),
        counted(rate(volume.lines)),
    ]
}

fn throughput(benchmark: &Benchmark, comparison: &Comparison) -> Block {
    let mut rows = Vec::new();
    for (result, volume) in comparison.workloads.iter().filter_map(|result| Some((result, result.volume?))) {
        for (variant, cost) in
            [(&benchmark.baseline, result.baseline), (&comparison.candidate, result.candidate)]
        {
            let [bytes, tokens, lines] = rates(volume, cost.wall);
            rows.push([result.name.clone(), variant.clone(), bytes, tokens, lines]);
        }
    }
    table(["Generated input", "Variant", "Bytes", "Tokens", "Lines"], rows)
}

/// The traits in which the variants' files differ.
fn traits(record: &Record) -> Block {
    let names: std::collections::BTreeSet<_> =
        record.variants.iter().flat_map(|variant| variant.traits.keys()).collect();
    let row = |name: &String| {
        let values: Vec<_> = record.variants.iter().map(|variant| shown(variant.traits.get(name))).collect();
        values.iter().any(|value| *value != values[0]).then(|| [vec![name.clone()], values].concat())
    };
    let header = ["Read from the file".into()]
        .into_iter()
        .chain(record.variants.iter().map(|variant| variant.name.clone()));
    Block::Table([header.collect()].into_iter().chain(names.into_iter().filter_map(row)).collect())
}
