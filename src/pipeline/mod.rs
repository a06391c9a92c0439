//! The pipeline: from a subject's source to a published, proven variant.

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
use crate::toolchain::{Phase, Toolchain};
use candidate::{Allocators, Candidates};

/// `pgoforge run`.
pub fn run(workspace: &Workspace, record: &mut Record) -> Result<()> {
    let session = Session::open(workspace)?;
    let toolchains = session.toolchains(record)?;
    let cancel = Cancel::default();
    std::thread::scope(|scope| {
        // LTO keeps one core busy for most of each build, and the allocators are built on another.
        let allocators = Allocators::start(scope, &session, &cancel);
        let result = (|| {
            let generic = session.generic(record)?;
            let workloads = session.try_workloads(&generic, record)?;
            let forge = Forge { session: &session, generic, workloads, allocators: &allocators };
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
    allocators: &'a Allocators,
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
        let chosen = select::factors(&candidates, record)?;
        gates::behaviour(self, &links, &chosen.variant, record)?;
        benchmark::judge(self, &chosen, &optimized.variant, toolchain, record)?;
        publish::result(session, &chosen, &round.profile, toolchain, record)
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
