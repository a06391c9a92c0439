//! Timing candidates on training work, and what that shows about each.

use super::candidates::{Admitted, Candidates};
use super::experience::Experience;
use crate::builder::Variant;
use crate::error::{Result, survivable};
use crate::factor::{Choice, PageUse};
use crate::measure::{Belief, Challenger, Race, Standing, Timed};
use crate::process::{Need, gives_huge_pages, machine, without_huge_pages};
use crate::record::FactorFacts;
use crate::store::Key;

/// Seconds. An allocator's start-up, in which the kernel clears two or three huge pages, is a large share of a
/// very short run, and no reason to give up its gain on all the others.
const START_UP: f64 = 0.001;
/// The share of speed that a factor must bring for each doubling of the programs' size.
const PRICE_OF_SIZE: f64 = 0.005;
/// Bytes. Smaller programs count as this large, since no user feels the difference.
const LEAST_SIZE: u64 = 1 << 20;
/// Without huge pages, a factor that only asks for them gives nothing. It loses if it costs more than this.
const LEAST_LOSS: f64 = 0.01;

/// What a race showed about one choice.
#[derive(Clone, Debug, PartialEq)]
pub enum Placing {
    Asked,
    /// With its lead over its hurdle, and whether it slows a workload.
    Won(f64, bool),
    /// It would have won, but loses where the kernel gives none.
    NeedsHugePages,
    Lost(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Pages {
    Any,
    Small,
}

pub struct Races<'a> {
    pub candidates: &'a Candidates<'a>,
    pub experience: &'a Experience<'a>,
}

impl Races<'_> {
    /// Races `runners` against the `best` so far. Their facts do not yet say whether they are kept, or why.
    pub fn hold(
        &self,
        name: &str,
        best: &Admitted,
        runners: &[(&Choice, Admitted)],
    ) -> Result<Vec<(Placing, FactorFacts)>> {
        let challengers = Vec::from_iter(runners.iter().map(|(choice, runner)| {
            let doublings = (runner.size as f64 / best.size.max(LEAST_SIZE) as f64).log2().max(0.0);
            Challenger {
                variant: &runner.candidate.variant,
                key: choice.key,
                hurdle: if choice.is_asked() {
                    f64::MIN
                } else {
                    choice.factor.risk() + PRICE_OF_SIZE * doublings
                },
                prior: self.experience.of(&choice.name()),
            }
        }));
        let (workloads, incumbent) = (&self.candidates.raced()?[..], &best.candidate.variant);
        let standings =
            self.time(name, &Race { workloads, incumbent, challengers: &challengers }, Pages::Any)?;
        let each =
            runners.iter().zip(&challengers).enumerate().map(|(index, ((choice, runner), challenger))| {
                let standing = standings.as_ref().map(|all| &all[index]);
                let mut facts = FactorFacts {
                    speedup: standing.ok().map(|own| own.speedup),
                    expected: standing.ok().map(|own| own.expected),
                    undecided: standing.is_ok_and(|own| own.is_undecided),
                    size: Some(runner.size as i64 - best.size as i64),
                    memory: Some(runner.memory as i64 - best.memory as i64),
                    ..FactorFacts::unmeasured(choice.name(), false, "")
                };
                let placing = match standing {
                    _ if choice.is_asked() => Placing::Asked,
                    Err(reason) => Placing::Lost(reason.clone()),
                    Ok(standing) if standing.lead <= 0.0 => Placing::Lost(format!(
                        "it is not expected to reach {:.3}x, the price of its size and risk",
                        challenger.hurdle.exp()
                    )),
                    Ok(standing) => {
                        match self.on_small_pages(choice, [incumbent, challenger.variant], &mut facts)? {
                            Some(placing) => placing,
                            None => self.against_generic(challenger.variant, standing)?,
                        }
                    }
                };
                Ok((placing, facts))
            });
        each.collect()
    }

    /// What becomes of a winner that cannot be kept for users whose kernel gives no huge pages.
    fn on_small_pages(
        &self,
        choice: &Choice,
        [incumbent, variant]: [&Variant; 2],
        facts: &mut FactorFacts,
    ) -> Result<Option<Placing>> {
        let prior = match choice.factor.page_use() {
            // It takes more than a few unlucky pairs to show that doing nothing is slow.
            PageUse::Needs if gives_huge_pages() => Belief { log: 0.0, spread: LEAST_LOSS },
            PageUse::Prefers(_) if gives_huge_pages() => Belief::UNKNOWN,
            _ => return Ok(None),
        };
        let workloads = &self.candidates.raced()?[..];
        let challengers = &[Challenger { prior, ..tolerated(variant, LEAST_LOSS) }];
        let name = format!("{} without huge pages", choice.name());
        Ok(match self.time(&name, &Race { workloads, incumbent, challengers }, Pages::Small)? {
            Ok(found) => {
                facts.without_huge_pages = Some(found[0].speedup);
                facts.undecided |= found[0].is_undecided;
                (found[0].lead <= 0.0).then_some(Placing::NeedsHugePages)
            }
            Err(reason) => Some(Placing::Lost(reason)),
        })
    }

    /// A winner may lose some of the gain so far on one workload, but must not leave it behind the
    /// generic build by more than the cost of starting up.
    fn against_generic(&self, variant: &Variant, standing: &Standing) -> Result<Placing> {
        let most = self.candidates.build.recipe.gate.max_slowdown.0;
        let lost_seconds = |standing: &Standing, name: &str| {
            let slower = standing
                .workloads
                .iter()
                .find(|result| result.name == name && result.speedup.slower_than(most));
            slower.map(|result| result.baseline.wall * (1.0 / result.speedup.estimate - 1.0))
        };
        let mut workloads = self.candidates.raced()?;
        let won = Placing::Won(
            standing.lead,
            workloads.iter().any(|own| lost_seconds(standing, own.name()).is_some()),
        );
        workloads.retain(|workload| lost_seconds(standing, workload.name()) > Some(START_UP));
        if workloads.is_empty() {
            return Ok(won);
        }
        let (incumbent, challengers) = (&self.candidates.basis.generic, &[tolerated(variant, most)]);
        Ok(
            match self.time(
                "the generic build",
                &Race { workloads: &workloads, incumbent, challengers },
                Pages::Any,
            )? {
                Ok(found) => {
                    match workloads.iter().find(|own| lost_seconds(&found[0], own.name()) > Some(START_UP)) {
                        Some(own) => Placing::Lost(format!(
                            "it would leave workload `{}` slower than the generic build",
                            own.name()
                        )),
                        None => won,
                    }
                }
                Err(reason) => Placing::Lost(reason),
            },
        )
    }

    /// Each challenger's standing. A race is kept with its pairs, and while it is undecided every run adds to them.
    fn time(&self, name: &str, race: &Race<'_>, pages: Pages) -> Result<Result<Vec<Standing>, String>> {
        if race.challengers.is_empty() {
            return Ok(Ok(Vec::new()));
        }
        let (build, stage) = (&self.candidates.build, format!("race {name}"));
        let digests = Vec::from_iter(race.challengers.iter().map(|own| (&own.variant.digest, own.hurdle)));
        let work =
            Vec::from_iter(race.workloads.iter().map(|workload| (&workload.key, workload.spec.weight)));
        let key = Key::new("race").with(&race.incumbent.digest).with(&digests).with(&work);
        let key =
            key.with(&build.recipe.measure.race_time).with(&(pages == Pages::Small)).with(&machine().cpu);
        let earlier = build.store.finished::<Timed>(key.clone()).map(|step| step.facts);
        let standings = earlier.as_ref().map(|timed| race.standings(timed));
        if let Some(decided) = standings.filter(|all| all.iter().all(|own| !own.is_undecided)) {
            build.store.events.reused(&stage);
            return Ok(Ok(decided));
        }
        let timed = build.store.events.stage(&stage, || {
            let _alone = Need::Everything.wait();
            let run = || race.run(earlier, self.experience.for_race, build.store);
            let timed = if pages == Pages::Small { without_huge_pages(run) } else { run() }?;
            build.store.remember(key, timed.clone()).map(|()| timed)
        });
        Ok(survivable(timed)?
            .map(|timed| race.standings(&timed))
            .map_err(|failure| format!("its race failed: {failure}")))
    }
}

/// A challenger that wins unless it is slower by more than this `share`.
fn tolerated(variant: &Variant, share: f64) -> Challenger<'_> {
    Challenger { variant, key: "", hurdle: -share.ln_1p(), prior: Belief::UNKNOWN }
}
