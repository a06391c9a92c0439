//! `pgoforge study`: builds combinations of factors, and times them all in one paired run.

use std::path::Path;

use toml::{Table, Value};

use crate::builder::Variant;
use crate::error::{Error, Result, failed, usage};
use crate::measure::design::{self, Level, Row, Term};
use crate::measure::stats::Estimate;
use crate::measure::{self, Samples};
use crate::pipeline::{self, Basis, Subject, Workspace};
use crate::recipe::from_here;
use crate::record::{Combination, Effect, Record, Study};

/// The one factor that is no key of a recipe.
const PGO: &str = "pgo";
/// An interaction matters once its whole interval lies beyond this.
const MATTERS: f64 = 1.01;

struct Factor<'a> {
    name: &'a str,
    levels: &'a [Value],
    /// What a level that is a path is relative to.
    folder: &'a Path,
}

impl Factor<'_> {
    fn key(&self) -> String {
        if self.name.contains('.') { self.name.into() } else { format!("optimize.{}", self.name) }
    }

    fn level(&self, level: usize) -> String {
        self.levels[level].as_str().map_or_else(|| self.levels[level].to_string(), String::from)
    }

    fn setting(&self, level: usize) -> Option<String> {
        let key = self.key();
        let value = from_here(&key.split('.').collect::<Vec<_>>(), self.levels[level].clone(), self.folder);
        (self.name != PGO).then(|| format!("{key}={value}"))
    }

    /// None for anything but `pgo` at one of its two levels.
    fn pgo(&self, level: usize) -> Option<bool> {
        match self.level(level).trim().to_lowercase().as_str() {
            "true" | "on" if self.name == PGO => Some(true),
            "false" | "off" if self.name == PGO => Some(false),
            _ => None,
        }
    }
}

pub fn study(workspace: &Workspace, record: &mut Record) -> Result<()> {
    let (recipe, store) = (&workspace.recipe, &workspace.store);
    let factors = checked_factors(workspace)?;
    let counts: Vec<_> = factors.iter().map(|factor| factor.levels.len()).collect();
    let rows = design::rows(&counts, recipe.study.most_builds);
    let subject = Subject::of(workspace, recipe.clone())?;
    let Basis { generic, workloads, .. } = Basis::lay(workspace, &subject, record)?;
    let workloads: Vec<_> =
        workloads.judging().into_iter().filter(|workload| !workload.is_program()).collect();
    if workloads.iter().any(|workload| workload.is_emulated()) {
        return Err(usage!("times taken under emulation say nothing; run the study on the real machine"));
    }

    let (mut variants, mut built, mut failures) = (vec![generic], Vec::new(), Vec::new());
    for (index, row) in rows.iter().enumerate() {
        let name = describe(&factors, row)
            .iter()
            .map(|(name, level)| format!("{name}={level}"))
            .collect::<Vec<_>>()
            .join(" ");
        store.events.say(format!("combination {} of {}: {name}", index + 1, rows.len()));
        match build(workspace, &factors, row) {
            Ok(variant) => {
                variants.push(variant.renamed(&name));
                built.push(row.clone());
            }
            Err(error @ (Error::Failed(_) | Error::Gate(_) | Error::Usage(_))) => {
                failures.push(Combination {
                    levels: describe(&factors, row),
                    speedup: None,
                    failure: Some(error.to_string()),
                });
            }
            Err(fatal) => return Err(fatal),
        }
    }
    if built.len() < 2 {
        let first = failures.first().and_then(|combination| combination.failure.clone()).unwrap_or_default();
        return Err(failed!("fewer than two combinations could be built. The first failure: {first}"));
    }

    // Every combination gets the time that one candidate gets in a comparison.
    let budget = recipe.measure.time() * variants.len().div_ceil(4) as u32;
    let time = |workload| {
        store.events.stage(&format!("benchmark {}", crate::workload::Workload::name(workload)), || {
            measure::sample(measure::sides(workload, &variants), budget, recipe.measure.precision.0, store)
        })
    };
    let samples = workloads.iter().copied().map(time).collect::<Result<Vec<_>>>()?;
    let mut study = analyse(&factors, &built, &samples);
    study.possible = design::combinations(&counts);
    study.combinations.extend(failures);
    if recipe.bench.is_empty() {
        record.notes.push(
            "There is no held-out workload, so these figures come from training input and flatter PGO."
                .into(),
        );
    }
    record.variants = variants.iter().map(Variant::facts).collect::<Result<_>>()?;
    record.study = Some(study);
    workspace.publish_reports(record)
}

/// The factors, once every level is known to be one that its key takes.
fn checked_factors(workspace: &Workspace) -> Result<Vec<Factor<'_>>> {
    let recipe = &workspace.recipe;
    let factors: Vec<_> = recipe
        .study
        .factors
        .iter()
        .map(|(name, levels)| Factor { name: name.trim(), levels, folder: &recipe.folder })
        .collect();
    if factors.is_empty() {
        return Err(usage!(
            "there is nothing to study; list factors in the recipe:\n  [study.factors]\n  pgo = [false, true]\n  lto = [\"off\", \"fat\"]"
        ));
    }
    for factor in &factors {
        let origin = recipe.origin.at("study.factors").at(factor.name);
        if !["optimize.", "build.", "source."].iter().any(|table| factor.key().starts_with(table))
            || factor.key().starts_with("build.env")
        {
            return Err(origin.error(
                "a factor is `pgo`, or a key of `optimize`, `build` or `source` other than a variable",
            ));
        }
        for level in 0..factor.levels.len() {
            match factor.setting(level) {
                None if factor.pgo(level).is_none() => return Err(origin.error("`pgo` is true or false")),
                Some(_) if factor.level(level).eq_ignore_ascii_case("auto") => {
                    return Err(origin.error("`auto` is a race and not a level; name each choice"));
                }
                setting => {
                    drop(workspace.recipe_with(setting.as_slice()).map_err(|error| origin.error(error))?)
                }
            }
        }
    }
    Ok(factors)
}

fn build(workspace: &Workspace, factors: &[Factor<'_>], row: &Row) -> Result<Variant> {
    let levels = || factors.iter().zip(row.iter().copied());
    let settings: Vec<_> = levels().filter_map(|(factor, level)| factor.setting(level)).collect();
    let with_pgo = levels().find_map(|(factor, level)| factor.pgo(level)).unwrap_or(true);
    let mut recipe = workspace.recipe_with(&settings)?;
    recipe.build.control = Some(false);
    pipeline::combination(workspace, &Subject::of(workspace, recipe)?, with_pgo)
}

fn describe(factors: &[Factor<'_>], row: &Row) -> Vec<(String, String)> {
    factors.iter().zip(row).map(|(factor, level)| (factor.name.into(), factor.level(*level))).collect()
}

/// Each workload's `samples` have the generic build first, and then the `rows`.
fn analyse(factors: &[Factor<'_>], rows: &[Row], samples: &[Samples]) -> Study {
    let overall = |of: &dyn Fn(usize) -> Estimate| {
        Estimate::mean(&(0..samples.len()).map(|index| (of(index), 1.0)).collect::<Vec<_>>())
    };
    let speeds: Vec<_> = samples.iter().map(|samples| design::speeds(&samples.sides[1..])).collect();
    let speeds: Vec<_> = (0..rows.len()).map(|row| overall(&|workload| speeds[workload][row])).collect();
    let mut ranked: Vec<_> = rows
        .iter()
        .enumerate()
        .map(|(index, row)| (row, overall(&|workload| samples[workload].speedup(0, index + 1))))
        .collect();
    ranked.sort_by(|a, b| b.1.log.total_cmp(&a.1.log));

    let counts: Vec<_> = factors.iter().map(|factor| factor.levels.len()).collect();
    let (mut mains, mut pairs): (Vec<_>, Vec<_>) =
        design::terms(&counts, rows, &speeds).into_iter().partition(|term| term.levels.len() == 1);
    let log = |term: &Term| term.effect.map_or(0.0, |effect| effect.log);
    let reach = |factor: usize| {
        let logs = || mains.iter().filter(|term| term.levels[0].0 == factor).map(log);
        logs().fold(0.0, f64::max) - logs().fold(0.0, f64::min)
    };
    let reaches: Vec<_> = (0..factors.len()).map(reach).collect();
    mains.sort_by(|a, b| reaches[b.levels[0].0].total_cmp(&reaches[a.levels[0].0]));
    pairs.retain(|term| term.effect.is_some_and(|effect| effect.log.abs() - effect.margin() > MATTERS.ln()));
    pairs.sort_by(|a, b| log(b).abs().total_cmp(&log(a).abs()));
    let effect = |term: Term| {
        let each = |text: &dyn Fn(&Factor<'_>, usize) -> String| {
            term.levels
                .iter()
                .map(|(factor, level): &Level| text(&factors[*factor], *level))
                .collect::<Vec<_>>()
                .join(", and ")
        };
        Effect {
            factor: each(&|factor, _| factor.name.into()),
            change: each(&|factor, level| format!("{} to {}", factor.level(0), factor.level(level))),
            speedup: term.effect.map(Estimate::interval),
        }
    };
    let combination = |(row, speedup): &(&Row, Estimate)| Combination {
        levels: describe(factors, row),
        speedup: Some(speedup.interval()),
        failure: None,
    };
    Study {
        best: recipe_lines(factors, ranked[0].0),
        combinations: ranked.iter().map(combination).collect(),
        effects: mains.into_iter().map(effect).collect(),
        interactions: pairs.into_iter().map(effect).collect(),
        ..Study::default()
    }
}

fn recipe_lines(factors: &[Factor<'_>], row: &Row) -> String {
    let (mut root, mut remark) = (Table::new(), "");
    for (factor, level) in factors.iter().zip(row.iter().copied()) {
        match factor.pgo(level) {
            Some(true) => {}
            Some(false) => remark = "# This was fastest without PGO, which `pgoforge run` always uses.\n",
            None => {
                let key = factor.key();
                let (tables, name) = key.rsplit_once('.').expect("a key is within a table");
                let table = tables.split('.').try_fold(&mut root, |table, name| {
                    table.entry(name).or_insert(Table::new().into()).as_table_mut()
                });
                table.map(|table| table.insert(name.into(), factor.levels[level].clone()));
            }
        }
    }
    format!("{remark}{root}").trim_end().into()
}
