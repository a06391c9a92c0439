//! A report's sweeps, studies and bisections.

use super::parts::{Section, shown, table};
use super::speed;
use crate::record::{Bisection, Change, Combination, Cost, Effect, Growth, Record, Study, Sweep};
use crate::report::block::Block;
use crate::report::chart::{self, Line};
use crate::report::{bytes, seconds};

pub(super) fn headline(record: &Record) -> Vec<String> {
    let sweeps = record.sweeps.iter().map(finding);
    sweeps
        .chain(record.study.iter().flat_map(ranking))
        .chain(record.bisection.iter().flat_map(blame))
        .collect()
}

pub(super) fn summary(record: &Record) -> Vec<Block> {
    let mut blocks: Vec<_> = record.sweeps.iter().map(|sweep| points(sweep, 6)).collect();
    if let Some(study) = &record.study {
        blocks.extend([
            effects("Factor", &study.effects),
            effects("Interaction", &study.interactions),
            Block::Code(study.best.clone()),
        ]);
        let first_lines =
            failures(study).map(|[name, why]| format!("{name}: {}", why.lines().next().unwrap_or_default()));
        blocks.push(Block::List(first_lines.collect()));
    }
    blocks.extend(
        record.bisection.iter().flat_map(|found| [Block::List(found.differences.clone()), ends(found)]),
    );
    blocks
}

pub(super) fn sections(record: &Record) -> Vec<Section> {
    let mut sections = Vec::new();
    for sweep in &record.sweeps {
        let mut blocks = vec![Block::Plots(plots(sweep)), points(sweep, 7), phases(sweep)];
        blocks.retain(|_| !sweep.points.is_empty());
        sections.push((format!("Growth: {}, with {}", sweep.workload, sweep.variant), blocks));
    }
    sections.extend(record.study.iter().flat_map(study));
    sections.extend(record.bisection.iter().flat_map(bisection));
    sections
}

fn finding(sweep: &Sweep) -> String {
    let steep = |what: &str, growth: Option<Growth>| {
        let growth = growth?;
        Some(format!(
            "{what} turns superlinear from size {}, with exponent {:.2}",
            growth.superlinear_from?, growth.exponent
        ))
    };
    let mut text = match (steep("time", sweep.time), sweep.time) {
        (Some(found), _) => found,
        (None, Some(growth)) => {
            format!("time is not shown to be superlinear; its exponent is {:.2}", growth.exponent)
        }
        (None, None) => "too few sizes ran to tell how time grows".into(),
    };
    text.extend(steep("; memory", sweep.memory));
    text.extend(sweep.culprit.iter().map(|phase| format!(", in phase `{phase}`")));
    let first =
        sweep.phases.iter().find_map(|(name, growth)| steep(&format!(". Phase `{name}`"), Some(*growth)));
    text.extend(first.filter(|_| sweep.culprit.is_none()));
    if let Some(stop) = &sweep.stop {
        let phase = shown(stop.phase.as_ref().map(|phase| format!(" in phase `{phase}`")));
        text += &format!(". At size {} it {}{phase}", stop.size, stop.reason);
    }
    format!("{}, with {}: {text}.", sweep.workload, sweep.variant)
}

fn points(sweep: &Sweep, columns: usize) -> Block {
    let header =
        [&sweep.workload, "Time", "Peak memory", "Bytes", "Tokens", "Lines", "Runs"].map(String::from);
    let rows = sweep.points.iter().map(|point| {
        let [rate, tokens, lines] =
            point.volume.map(|volume| speed::rates(volume, point.cost.wall)).unwrap_or_default();
        [
            format!("size {}", point.size),
            seconds(point.cost.wall),
            bytes(point.cost.memory),
            rate,
            tokens,
            lines,
            point.runs.to_string(),
        ]
    });
    let is_sized = sweep.points.iter().any(|point| point.volume.is_some());
    Block::Table(
        [header]
            .into_iter()
            .chain(rows)
            .map(|row| row[..if is_sized { columns } else { 3 }].to_vec())
            .collect(),
    )
}

fn phase_cost(point: &crate::record::Point, name: &str) -> Option<Cost> {
    point.phases.iter().find(|(other, _)| other == name).map(|(_, cost)| *cost)
}

fn phases(sweep: &Sweep) -> Block {
    let sizes = sweep.points.iter().map(|point| point.size.to_string());
    let header =
        ["Phase", "Exponent", "Superlinear from"].map(String::from).into_iter().chain(sizes).collect();
    let row = |(name, growth): &(String, Growth)| {
        let times =
            sweep.points.iter().map(|point| shown(phase_cost(point, name).map(|cost| seconds(cost.wall))));
        [name.clone(), format!("{:.2}", growth.exponent), shown(growth.superlinear_from)]
            .into_iter()
            .chain(times)
            .collect()
    };
    Block::Table([header].into_iter().chain(sweep.phases.iter().map(row)).collect())
}

fn plots(sweep: &Sweep) -> Vec<chart::Plot> {
    const MOST_PHASES: usize = 4;
    let line = |name: &str, value: &dyn Fn(&crate::record::Point) -> Option<f64>| Line {
        name: name.into(),
        points: sweep.points.iter().filter_map(|point| Some([point.size as f64, value(point)?])).collect(),
        ..Line::default()
    };
    let stop =
        sweep.stop.as_ref().filter(|stop| stop.seconds > 0.0).map(|stop| [stop.size as f64, stop.seconds]);
    let whole = Line { stop, ..line("whole", &|point| Some(point.cost.wall)) };
    let mut phases: Vec<_> = sweep
        .phases
        .iter()
        .map(|(name, _)| line(name, &|point| Some(phase_cost(point, name)?.wall)))
        .collect();
    let last = |line: &Line| line.points.last().map_or(0.0, |point| point[1]);
    phases.sort_by(|a, b| last(b).total_cmp(&last(a)));
    phases.truncate(MOST_PHASES);
    // Through the last point, so that a steeper line comes from below it.
    let guide = |line: &Line| {
        let ends = line.points.first().zip(line.points.last());
        let points = ends.map(|(first, last)| {
            let from = first[0].max(last[0] * first[1] / last[1] / 2.0);
            vec![[from, last[1] * from / last[0]], *last]
        });
        Line { name: "linear".into(), points: points.unwrap_or_default(), is_guide: true, ..Line::default() }
    };
    let memory = line("whole", &|point| Some(point.cost.memory as f64));
    let sizes = sweep.points.iter().map(|point| point.size).chain(sweep.stop.as_ref().map(|stop| stop.size));
    let label = |size: u64| {
        if size >= 1024 && size.is_multiple_of(1024) { format!("{}k", size / 1024) } else { size.to_string() }
    };
    let sizes: Vec<_> = sizes.map(|size| (size as f64, label(size))).collect();
    let times = [1.0, 3.0, 2.0, 5.0]
        .into_iter()
        .flat_map(|digit| (-5..5).map(move |power| digit * 10f64.powi(power)));
    let times = times.map(|time| {
        (time, if time < 1.0 { format!("{} ms", (time * 1e5).round() / 100.0) } else { format!("{time} s") })
    });
    let amounts = (0..3)
        .flat_map(|first| (20 + first..42).step_by(3))
        .map(|power| ((1u64 << power) as f64, bytes(1 << power).replace(".0", "")));
    vec![
        chart::plot(
            "Time by size",
            [vec![whole.clone()], phases, vec![guide(&whole)]].concat(),
            sizes.clone(),
            Some(times.collect()),
        ),
        chart::plot(
            "Peak memory by size",
            vec![memory.clone(), guide(&memory)],
            sizes,
            Some(amounts.collect()),
        ),
    ]
}

fn name(combination: &Combination) -> String {
    combination.levels.iter().map(|(factor, level)| format!("{factor}={level}")).collect::<Vec<_>>().join(" ")
}

fn failures(study: &Study) -> impl Iterator<Item = [String; 2]> {
    study
        .combinations
        .iter()
        .filter_map(|combination| Some([name(combination), combination.failure.clone()?]))
}

fn ranking(study: &Study) -> Vec<String> {
    let mut factors: Vec<_> = study.effects.iter().map(|effect| effect.factor.as_str()).collect();
    factors.dedup();
    let best = study
        .combinations
        .first()
        .map(|best| format!("Fastest: {}, at {} the speed of generic.", name(best), shown(best.speedup)));
    let (tried, failed) = (study.combinations.len(), failures(study).count());
    let ranked = format!("Factors, by their effect: {}.", factors.join(", "));
    let count = format!(
        "{tried} of {} combinations were tried, and {failed} of those did not build or work.",
        study.possible
    );
    best.into_iter().chain([ranked, count]).collect()
}

fn effects(kind: &str, effects: &[Effect]) -> Block {
    let speedup = |effect: &Effect| {
        effect.speedup.map_or("cannot be told from the builds that worked".into(), |found| found.to_string())
    };
    table(
        [kind, "Change", "Speedup (95% interval)"],
        effects.iter().map(|effect| [effect.factor.clone(), effect.change.clone(), speedup(effect)]),
    )
}

fn study(study: &Study) -> Vec<Section> {
    let bars = |effects: &[Effect]| {
        let rows = effects.iter().filter_map(|effect| {
            Some((format!("{}: {}", effect.factor, effect.change), false, effect.speedup?))
        });
        Block::Bars(chart::intervals(rows.collect()))
    };
    let timed = || {
        study
            .combinations
            .iter()
            .filter_map(|combination| Some((name(combination), false, combination.speedup?)))
    };
    let meaning =
        "Each figure is how much more the two changes give together than one after the other would suggest.";
    let mut together = vec![
        Block::Paragraph(meaning.into()),
        bars(&study.interactions),
        effects("Factors", &study.interactions),
    ];
    together.retain(|_| !study.interactions.is_empty());
    let rows = timed().map(|(name, _, speedup)| [name, speedup.to_string()]);
    vec![
        ("What each factor gives".into(), vec![bars(&study.effects), effects("Factor", &study.effects)]),
        ("Interactions".into(), together),
        ("The fastest combination".into(), vec![Block::Code(study.best.clone())]),
        (
            "Combinations against generic".into(),
            vec![
                Block::Bars(chart::intervals(timed().collect())),
                Block::Plain(table(["Combination", "Speedup"], rows).into()),
            ],
        ),
        (
            "Combinations that did not build or work".into(),
            vec![table(["Combination", "Why"], failures(study))],
        ),
    ]
}

fn blame(found: &Bisection) -> Vec<String> {
    let Some(ends) = &found.ends else { return Vec::new() };
    let whole =
        format!("On `{}`, the newest build runs at {} the speed of the oldest.", ends.name, ends.speedup);
    let step = shown(found.step.as_ref().map(|step| step.speedup));
    let first = match (&found.between, found.outcome) {
        (Some([old, new]), outcome) => {
            let kind = if outcome == Change::Slower { "slow" } else { "fast" };
            format!("The first {kind} build is {new}: it runs at {step} the speed of {old}.")
        }
        (None, Change::Gradual) => {
            format!("No build is to blame: the change is gradual, and the step at its middle is only {step}.")
        }
        (None, _) => "No build is to blame: the ends are not shown to differ.".into(),
    };
    let place = |name: &String| found.builds.iter().position(|other| other == name);
    let is_between = |name: &&String| {
        found.between.iter().any(|[old, new]| place(old) < place(name) && place(name) < place(new))
    };
    let unknown: Vec<_> =
        found.skipped.iter().map(|(name, _)| name).filter(is_between).map(String::as_str).collect();
    let doubt = (!unknown.is_empty()).then(|| {
        format!("Between those two, {} could not be tried, and may hold the change.", unknown.join(", "))
    });
    [first, whole].into_iter().chain(doubt).collect()
}

fn ends(found: &Bisection) -> Block {
    let rows = found
        .workloads
        .iter()
        .filter(|_| found.workloads.len() > 1)
        .map(|(name, speedup)| [name.clone(), speedup.to_string()]);
    table(["Workload", "Newest against oldest"], rows)
}

fn bisection(found: &Bisection) -> Vec<Section> {
    let mut probes = found.probes.clone();
    probes.sort_by_key(|(name, _)| found.builds.iter().position(|other| other == name));
    probes.extend(found.ends.iter().map(|ends| ("the newest".into(), ends.speedup)));
    let bars =
        chart::intervals(probes.iter().map(|(name, speedup)| (name.clone(), false, *speedup)).collect());
    let rows = probes.into_iter().map(|(name, speedup)| [name, speedup.to_string()]);
    vec![
        ("What differs".into(), vec![Block::List(found.differences.clone())]),
        (
            "Builds against the oldest".into(),
            vec![Block::Bars(bars), table(["Build", "Speedup (95% interval)"], rows)],
        ),
        ("The newest against the oldest".into(), vec![ends(found)]),
        (
            "Skipped".into(),
            vec![table(["Build", "Why"], found.skipped.iter().cloned().map(<[String; 2]>::from))],
        ),
    ]
}
