//! `pgoforge scale`: each workload at growing sizes, until one passes a limit.

use std::path::PathBuf;

use crate::builder::{Runner, Variant};
use crate::error::{Error, Result, usage};
use crate::gate;
use crate::measure::growth::{self, Reading};
use crate::measure::stats::median;
use crate::measure::{Pairs, Series};
use crate::pipeline::Workspace;
use crate::process::{Ending, free_memory};
use crate::recipe::{Gates, MOST_LINES, Size, Time, WorkloadSpec};
use crate::record::{Gate, Growth, Point, Record, Stop, Sweep};
use crate::workload::{Halt, Workload};

const FEWEST_RUNS: usize = 3;

pub fn scale(workspace: &Workspace, binaries: &[PathBuf], record: &mut Record) -> Result<()> {
    let (recipe, runner) = (&workspace.recipe, workspace.real_runner()?);
    let variants = workspace.existing(binaries)?;
    let specs: Vec<_> =
        recipe.bench.iter().filter(|spec| spec.has_size() && spec.compiled_by.is_none()).collect();
    if specs.is_empty() {
        return Err(usage!(
            "there is nothing to sweep\nGive a --bench command with `{{size}}` in it, or one with `{{input}}` and a --generate \
             command or a --template."
        ));
    }
    record.variants = variants.iter().map(Variant::facts).collect::<Result<_>>()?;
    if let Some(spec) =
        specs.iter().find(|spec| spec.generate.iter().any(|generate| generate.template.is_some()))
        && recipe.scale.sizes.last() > Some(&MOST_LINES)
    {
        return Err(spec.origin.at("generate").error(format!("a template's size is at most {MOST_LINES}")));
    }
    for spec in specs {
        let memory = spec.memory.or(recipe.scale.memory).unwrap_or(Size(free_memory() / 2));
        let timeout = Time(spec.timeout.0.min(recipe.scale.time.0));
        let spec = WorkloadSpec { timeout, memory: Some(memory), ..spec.clone() };
        for variant in &variants {
            record.sweeps.push(sweep(workspace, &spec, variant, &runner)?);
        }
    }
    let exponents = record.sweeps.iter().filter_map(|sweep| Some(sweep.time?.exponent));
    record.growth = exponents.reduce(f64::max);
    gate::pass_all(record, growth_gates(&recipe.gate, &record.sweeps))?;
    workspace.publish_reports(record)
}

fn sweep(workspace: &Workspace, spec: &WorkloadSpec, variant: &Variant, runner: &Runner) -> Result<Sweep> {
    let (mut points, mut timed, mut halted, mut untried) = (Vec::new(), Vec::new(), None, None);
    for &size in &workspace.recipe.scale.sizes {
        let stage = format!("{} at size {size}, with {}", spec.name, variant.name);
        let tried = workspace.store.events.stage(&stage, || {
            let workload = workspace.ready(&[spec.at_size(size)], variant, runner)?.remove(0);
            time(workspace, &workload, variant).map(|outcome| (workload, outcome))
        });
        let (workload, outcome) = match tried {
            Err(Error::Failed(why)) if !points.is_empty() => {
                let reason = format!("could not be tried: {}", why.lines().next().unwrap_or_default());
                untried = Some(Stop { size, reason, phase: None, seconds: 0.0 });
                break;
            }
            other => other?,
        };
        match outcome {
            Ok(series) => {
                let phases = series.phases.iter().map(|(name, phase)| (name.clone(), phase.cost())).collect();
                points.push(Point {
                    size,
                    runs: series.runs,
                    cost: series.cost(),
                    phases,
                    volume: workload.volume,
                });
                timed.push((size as f64, series));
            }
            // A command that fails at once is broken. One that fails later has met its limit.
            Err(halt) if points.is_empty() && halt.ending.code().is_some() => return Err(halt.error),
            Err(halt) => {
                halted = Some((size, halt));
                break;
            }
        }
    }
    let stop = halted.as_ref().map(|(size, halt)| stop(*size, halt, &points)).or(untried);
    let at_least =
        |value: Option<f64>| Some(Reading { size: stop.as_ref()?.size as f64, value: value?, error: 0.0 });
    let memory_limit = halted.as_ref().and_then(|(_, halt)| match halt.ending {
        Ending::OutOfMemory(limit) => Some(limit as f64),
        _ => None,
    });
    let times: Vec<_> = timed.iter().map(|(size, series)| time_reading(*size, &series.wall)).collect();
    let memories: Vec<_> =
        points.iter().map(|point| memory_reading(point.size as f64, point.cost.memory as f64)).collect();
    let time = growth::fit(
        &times,
        at_least(stop.as_ref().map(|stop| stop.seconds).filter(|seconds| *seconds > 0.0)),
    );
    let memory = growth::fit(&memories, at_least(memory_limit));
    let phases = phase_growth(&timed);
    let culprit = culprit(&points, &phases).or(stop.as_ref().and_then(|stop| stop.phase.clone()));
    let is_steep = [time, memory].iter().flatten().any(|growth| growth.superlinear_from.is_some());
    let (variant, workload) = (variant.name.clone(), spec.name.clone());
    Ok(Sweep { variant, workload, points, stop, time, memory, phases, culprit: culprit.filter(|_| is_steep) })
}

/// A size gets a tenth of `measure.time`, and at least three runs unless one outlasts half of it.
fn time(workspace: &Workspace, workload: &Workload, variant: &Variant) -> Result<Result<Series, Halt>> {
    let budget = workspace.recipe.measure.time();
    let mut pairs = Pairs::new(vec![(workload, variant)], &workspace.store, budget / 100);
    let mut outcome = pairs.warm_up()?;
    let began = pairs.spent;
    while outcome.is_ok() {
        let (runs, spent) = (pairs.samples.pairs(), pairs.spent - began);
        if (runs >= FEWEST_RUNS && spent >= budget / 10)
            || (runs == 1 && spent.is_zero() && began > budget / 2)
        {
            break;
        }
        outcome = pairs.play(&[true], false)?.map(drop);
    }
    Ok(outcome.map(|()| pairs.samples.sides.remove(0)))
}

/// Sizes are timed one after another and not in pairs, so drift adds an error that their own spread does not show.
fn time_reading(size: f64, times: &[f64]) -> Reading {
    let value = median(times);
    let spread = median(&times.iter().map(|time| (time - value).abs()).collect::<Vec<_>>());
    let drift = if times.len() < FEWEST_RUNS { 0.08 } else { 0.04 };
    Reading { size, value, error: value * drift + 3.0 * spread / (times.len() as f64).sqrt() + 2e-4 }
}

/// Heaps grow in steps.
fn memory_reading(size: f64, value: f64) -> Reading {
    Reading { size, value, error: value * 0.05 + f64::from(1 << 20) }
}

fn stop(size: u64, halt: &Halt, points: &[Point]) -> Stop {
    let known = points.last().into_iter().flat_map(|point| &point.phases).map(|(name, _)| name);
    let unfinished =
        known.into_iter().find(|name| !halt.finished.contains(name)).filter(|_| !halt.finished.is_empty());
    let reason = if halt.ending.is_success() {
        "did not print what was expected".into()
    } else {
        halt.ending.to_string()
    };
    Stop { size, reason, phase: halt.phase.clone().or(unfinished.cloned()), seconds: halt.seconds }
}

fn phase_growth(timed: &[(f64, Series)]) -> Vec<(String, Growth)> {
    let fit = |name: &String| {
        let shown = timed
            .iter()
            .filter_map(|(size, series)| Some(time_reading(*size, &series.phases.get(name)?.wall)));
        // A phase that is too short for its compiler's clock reads as nothing.
        let readings: Vec<_> = shown.filter(|reading| reading.value > 0.0).collect();
        Some((name.clone(), growth::fit(&readings, None)?))
    };
    timed.last().iter().flat_map(|(_, series)| series.phases.keys()).filter_map(fit).collect()
}

/// The first superlinear phase that has at least half as much time beyond linear as any has. A
/// phase's own command also runs those before it, so a later one would take the blame for them.
fn culprit(points: &[Point], phases: &[(String, Growth)]) -> Option<String> {
    let last = points.last()?;
    let excess = |(name, growth): &(String, Growth)| {
        let time = last.phases.iter().find(|(other, _)| other == name)?.1.wall - growth.start_up;
        let ratio = last.size as f64 / growth.superlinear_from? as f64;
        Some((name.clone(), time * (1.0 - ratio.powf(1.0 - growth.exponent))))
    };
    let steep: Vec<_> = phases.iter().filter_map(excess).collect();
    let most = steep.iter().map(|(_, excess)| *excess).fold(0.0, f64::max);
    // A small phase that grows fast does not explain the whole.
    let matters = |excess: f64| excess >= most / 2.0 && excess >= last.cost.wall / 10.0;
    steep.into_iter().find(|(_, excess)| matters(*excess)).map(|(name, _)| name)
}

fn growth_gates(limits: &Gates, sweeps: &[Sweep]) -> Vec<Gate> {
    let gate = |name: &str, most: f64, growth: fn(&Sweep) -> Option<Growth>| {
        let fault = |sweep: &Sweep| {
            let found = match (growth(sweep).filter(|growth| growth.at_least > most), &sweep.stop) {
                (Some(growth), _) => {
                    format!("grows with an exponent of {:.2}, past the limit of {most}", growth.exponent)
                }
                (None, Some(stop)) => format!("{} at size {}", stop.reason, stop.size),
                (None, None) => return None,
            };
            Some(format!("`{}` with {} {found}", sweep.workload, sweep.variant))
        };
        Gate::new(
            name,
            &sweeps.iter().filter_map(fault).collect::<Vec<_>>(),
            "Look at the phase that the report names, or raise the limit.",
            format!("no exponent is shown to pass {most}"),
        )
    };
    let time = limits.max_growth.map(|most| gate("growth", most, |sweep| sweep.time));
    time.into_iter()
        .chain(limits.max_memory_exponent.map(|most| gate("memory growth", most, |sweep| sweep.memory)))
        .collect()
}
