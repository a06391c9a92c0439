//! The pipeline: from a subject's source to a published, proven variant.

mod background;
pub mod benchmark;
mod bundling;
mod candidate;
mod factor;
pub mod gates;
mod hardening;
mod plan;
mod publish;
mod recording;
mod round;
mod select;
mod session;
pub mod stages;
mod trained;
mod workspace;

pub use plan::{Plan, PlannedStep};
pub use publish::LICENCES;
pub use session::Session;
pub use workspace::{RecipeSource, Settings, Workspace, require_timed};

use crate::builder::{Built, Links, Variant};
use crate::error::{Error, Result};
use crate::process::Cancel;
use crate::recipe::Lto;
use crate::record::Record;
use crate::store::Step;
use crate::toolchain::{Phase, Toolchain};
use background::Background;
use candidate::{Candidate, Candidates};
use round::Round;

/// `pgoforge run`.
pub fn run(workspace: &Workspace, record: &mut Record) -> Result<()> {
    Forge::work(&Session::open(workspace)?, record, |forge, toolchain, record| {
        forge.optimize(toolchain, record, |candidates, round, chosen, record| {
            let chosen = forge.settle_on(candidates, chosen, record)?;
            let bundle = bundling::pack(forge.session, round, Some(&chosen), toolchain, record)?;
            forge.session.describe(&chosen.variant, record);
            publish::result(workspace, &chosen.variant, &chosen.licences(), &bundle, record)
        })
    })
}

/// One combination of a study: just the factors that the recipe asks for, with no race and no benchmark.
pub fn combination(session: &Session<'_>, with_pgo: bool) -> Result<Variant> {
    Forge::work(session, &mut Record::default(), |forge, toolchain, record| {
        let finish = |candidates: &Candidates<'_>, record: &mut Record| {
            let variant = select::given(candidates, record)?.variant;
            gates::same_output(&forge.workloads.all(), &variant, &forge.generic, session.store(), record)?;
            Ok(variant)
        };
        if with_pgo {
            return forge.with_profile(toolchain, record, |candidates, _, record| finish(candidates, record));
        }
        let (site, built) = (session.site(), forge.build("without a profile", toolchain, Phase::Plain)?);
        finish(&Candidates::new(forge, &Links::find(&site, &built)?, toolchain, None), record)
    })
}

/// What every attempt at an optimized variant starts from.
struct Forge<'a> {
    session: &'a Session<'a>,
    generic: Variant,
    workloads: session::Workloads,
    background: &'a Background,
}

impl Forge<'_> {
    /// Builds the generic variant and tries the workloads. Then makes `attempt` with each toolchain
    /// until one passes: under `optimize.compiler = "auto"`, the project's own stands behind clang.
    fn work<T>(
        session: &Session<'_>,
        record: &mut Record,
        attempt: impl Fn(&Forge<'_>, &Toolchain, &mut Record) -> Result<T>,
    ) -> Result<T> {
        let toolchains = session.toolchains(record)?;
        let toolchains = if session.may_fall_back { &toolchains[..] } else { &toolchains[..1] };
        let (last, earlier) = toolchains.split_last().expect("a run has a toolchain");
        let cancel = Cancel::default();
        std::thread::scope(|scope| {
            let background = Background::start(scope, session, &cancel);
            let result = (|| {
                let generic = session.generic(record)?;
                let workloads = session.try_workloads(&generic, record)?;
                let forge = Forge { session, generic, workloads, background: &background };
                for toolchain in earlier {
                    let mut tried = record.clone();
                    match attempt(&forge, toolchain, &mut tried) {
                        Err(error @ (Error::Failed(_) | Error::Gate(_))) => {
                            let note = format!("{} was tried first, and given up: {error}", toolchain.label);
                            session.store().events.say(&note);
                            record.notes.push(note);
                        }
                        result => {
                            *record = tried;
                            return result;
                        }
                    }
                }
                attempt(&forge, last, record)
            })();
            cancel.cancel();
            result
        })
    }

    /// The product's story, for one toolchain, up to the choice of factors.
    fn optimize(
        &self,
        toolchain: &Toolchain,
        record: &mut Record,
        finish: impl FnOnce(&Candidates<'_>, &Round, Candidate, &mut Record) -> Result<()>,
    ) -> Result<()> {
        self.with_profile(toolchain, record, |candidates, round, record| {
            let chosen = if self.session.races() { select::factors } else { select::given };
            finish(candidates, round, chosen(candidates, record)?, record)
        })
    }

    fn with_profile<T>(
        &self,
        toolchain: &Toolchain,
        record: &mut Record,
        go_on: impl FnOnce(&Candidates<'_>, &Round, &mut Record) -> Result<T>,
    ) -> Result<T> {
        let round = round::obtain(self, toolchain, record)?;
        let optimized = self.build("optimized", toolchain, Phase::Apply(round.profile.data.clone()))?;
        round::prove(self, &round, &optimized, toolchain, record)?;
        let site = self.session.site();
        let links = Links::find(&site, &optimized)?;
        go_on(&Candidates::new(self, &links, toolchain, Some(&round.profile)), &round, record)
    }

    /// The gates and the benchmark, for `chosen` or else for the one retreat from it.
    fn settle_on(
        &self,
        candidates: &Candidates<'_>,
        mut chosen: Candidate,
        record: &mut Record,
    ) -> Result<Candidate> {
        let (workspace, mut timed) = (self.session.workspace, Vec::new());
        loop {
            let mut tried = record.clone();
            let outcome =
                gates::behaviour(self, candidates.links, &chosen.variant, &mut tried).and_then(|()| {
                    let variants = self.contenders(candidates, &chosen)?;
                    benchmark::judge(workspace, &self.workloads.judging(), &variants, &mut timed, &mut tried)
                });
            let is_slow = tried.failed_gates().any(|gate| gate.name == gates::SLOWDOWN);
            if let Some(fewer) =
                is_slow.then(|| select::retreat(candidates, &chosen, record)).transpose()?.flatten()
            {
                chosen = fewer;
                continue;
            }
            if !tried.passed() {
                // The machine may have been busy, so the next run times it again.
                timed.iter().try_for_each(Step::forget)?;
            }
            *record = tried;
            return outcome.map(|()| chosen);
        }
    }

    /// What the benchmark times: the generic build, the result, and the steps between them.
    fn contenders(&self, candidates: &Candidates<'_>, chosen: &Candidate) -> Result<Vec<Variant>> {
        let toolchain = candidates.toolchain;
        let lto = if self.session.recipe.optimize.lto == Lto::Off { "" } else { " and LTO" };
        let by =
            toolchain.pin.as_ref().filter(|pin| *pin != "own").map(|_| format!(" by {}", toolchain.label));
        let name = format!("PGO{lto}{}", by.unwrap_or_default());
        let plain = (!chosen.factors.is_empty()).then(|| candidates.plain().variant.renamed(&name));
        self.background.settle()?;
        let ends = [self.generic.clone(), chosen.variant.renamed("optimized")];
        Ok(ends.into_iter().chain(plain).chain(self.background.control()?).collect())
    }

    fn build(&self, name: &str, toolchain: &Toolchain, phase: Phase) -> Result<Built> {
        let session = self.session;
        session.site().build(
            name,
            &*session.builder,
            Some(&session.request(toolchain, phase)),
            Some(&self.generic),
        )
    }
}
