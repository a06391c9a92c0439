//! The pipeline: from a subject's source to a published, proven variant.

mod background;
mod benchmark;
mod candidate;
mod factor;
mod gates;
mod plan;
mod publish;
mod round;
mod select;
mod session;
mod workspace;

pub use benchmark::compare;
pub use plan::{Plan, PlannedStep};
pub use session::Session;
pub use workspace::{RecipeSource, Settings, Workspace};

use crate::builder::{Links, Variant};
use crate::error::{Error, Result};
use crate::process::Cancel;
use crate::record::Record;
use crate::store::Step;
use crate::toolchain::{Phase, Toolchain};
use background::Background;
use candidate::{Candidate, Candidates};

/// `pgoforge run`.
pub fn run(workspace: &Workspace, record: &mut Record) -> Result<()> {
    let session = Session::open(workspace)?;
    let toolchains = session.toolchains(record)?;
    let cancel = Cancel::default();
    std::thread::scope(|scope| {
        let background = Background::start(scope, &session, &cancel);
        let result = (|| {
            let generic = session.generic(record)?;
            let workloads = session.try_workloads(&generic, record)?;
            let forge = Forge { session: &session, generic, workloads, background: &background };
            forge.first_that_passes(&toolchains, record)
        })();
        cancel.cancel();
        result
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
    /// The product's story, for one toolchain.
    fn optimize(&self, toolchain: &Toolchain, record: &mut Record) -> Result<()> {
        let (session, site) = (self.session, self.session.site());
        let round = round::train(self, toolchain, record)?;
        let optimized = self.build("optimized", toolchain, Phase::Apply(round.profile.data.clone()))?;
        round::prove(self, &round, &optimized, toolchain, record)?;

        let links = Links::find(&site, &optimized)?;
        let candidates = Candidates::new(self, &links, toolchain, &round.profile);
        let chosen = self.settle_on(&candidates, select::factors(&candidates, record)?, record)?;
        publish::result(session, &chosen, &round.profile, toolchain, record)
    }

    /// The gates and the benchmark, for `chosen` or else for the one retreat from it.
    fn settle_on(
        &self,
        candidates: &Candidates<'_>,
        mut chosen: Candidate,
        record: &mut Record,
    ) -> Result<Candidate> {
        let mut timed = Vec::new();
        loop {
            let mut tried = record.clone();
            let outcome = gates::behaviour(self, candidates.links, &chosen.variant, &mut tried)
                .and_then(|()| benchmark::judge(candidates, &chosen, &mut timed, &mut tried));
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

    /// Under `optimize.compiler = "auto"`, the project's own compiler stands behind clang.
    fn first_that_passes(&self, toolchains: &[Toolchain], record: &mut Record) -> Result<()> {
        let (last, earlier) = toolchains.split_last().expect("a run has a toolchain");
        for toolchain in earlier {
            let mut attempt = record.clone();
            match self.optimize(toolchain, &mut attempt) {
                Err(error @ (Error::Failed(_) | Error::Gate(_))) => {
                    let note = format!("{} was tried first, and given up: {error}", toolchain.label);
                    self.session.store().events.say(&note);
                    record.notes.push(note);
                }
                result => {
                    *record = attempt;
                    return result;
                }
            }
        }
        self.optimize(last, record)
    }

    fn build(&self, name: &str, toolchain: &Toolchain, phase: Phase) -> Result<crate::builder::Built> {
        let session = self.session;
        session.site().build(
            name,
            &*session.builder,
            Some(&session.request(toolchain, phase)),
            Some(&self.generic),
        )
    }
}
