//! What a factor is, and what it is told about the build that it changes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::builder::{BuildFolder, Built, Edits, Project, Variant};
use crate::error::{Result, failed, survivable};
use crate::profile::Profile;
use crate::profile::bundle::Bundle;
use crate::recipe::{Recipe, Switch};
use crate::shim::{Link, LinkEdit};
use crate::store::{Store, files};
use crate::toolchain::elf::Binary;
use crate::toolchain::{CCompiler, Profiler};
use crate::workload::Workload;

/// The risk of a factor that adds code of its own to a program, or rewrites what the compiler made.
pub(super) const INVASIVE: f64 = 0.008;

/// One way to change a link. It is shown by the name that reports and bundles give it.
pub trait Factor: fmt::Display + Send + Sync {
    /// The value of its key that asks for it.
    fn value(&self) -> String {
        "on".into()
    }

    /// False for a factor of another kind of program, which is not worth a line in the report. There is no
    /// `program` while none is built.
    fn concerns(&self, _recipe: &Recipe, _project: &Project, _program: Option<&Path>) -> bool {
        true
    }

    /// The share of speed that it must be expected to bring, for the chance that it breaks something unseen.
    fn risk(&self) -> f64 {
        0.003
    }

    fn page_use(&self) -> PageUse {
        PageUse::Indifferent
    }

    /// Fails if a tool that it needs is missing.
    fn check_tools(&self, _project: &Project) -> Result<()> {
        Ok(())
    }

    /// Does ahead of time the work that needs no final build.
    fn prepare(
        &self,
        _project: &Project,
        _generic: &Variant,
        _bundle: Option<&Bundle>,
        _store: &Store,
    ) -> Result<()> {
        Ok(())
    }

    fn precondition(&self, build: &FinalBuild<'_>, program: &Program<'_>) -> Result<Option<Unfit>>;

    /// Adds it to the links of `programs`, as one of the `chosen` factors.
    fn apply(
        &self,
        build: &FinalBuild<'_>,
        programs: &[Program<'_>],
        chosen: &[Choice],
        effect: &mut Effect,
    ) -> Result<()>;

    /// Why it is not safe after all, from a program that it was linked into.
    fn confirm(&self, _linked: &Path) -> Result<Option<String>> {
        Ok(None)
    }
}

/// What a factor makes of the kernel's huge pages.
pub enum PageUse {
    Indifferent,
    /// It asks for them, and does nothing without them.
    Needs,
    /// It asks for them, and works without. If it loses there, any form of it that needs them is raced next.
    Prefers(Option<Arc<dyn Factor>>),
}

/// Why a program does not get a factor.
#[derive(Clone, Debug)]
pub enum Unfit {
    Cannot(String),
    /// It cannot be shown to be safe, so it takes a recipe that names it.
    Unproven(String),
    /// BOLT's counts are from another program.
    StaleCounts(String),
}

impl Unfit {
    pub(super) fn unless(holds: bool, reason: &str) -> Result<Option<Self>> {
        Ok((!holds).then(|| Self::Cannot(reason.into())))
    }
}

impl fmt::Display for Unfit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Cannot(reason) | Self::Unproven(reason) | Self::StaleCounts(reason)) = self;
        out.write_str(reason)
    }
}

/// One key of `[optimize]`, and the factors that it chooses among. They exclude each other.
pub struct Offer {
    pub key: &'static str,
    /// The value that asks for none of them.
    pub off: &'static str,
    pub race: &'static str,
    pub choices: Vec<Choice>,
}

impl Offer {
    pub(super) fn of<F: Factor + 'static>(
        (key, off): (&'static str, &'static str),
        race: &'static str,
        factors: impl IntoIterator<Item = (F, Switch)>,
    ) -> Self {
        let choice =
            |(factor, switch): (F, Switch)| Choice { key, switch, is_raced: true, factor: Arc::new(factor) };
        Self { key, off, race, choices: factors.into_iter().map(choice).collect() }
    }

    /// For a key whose value is `auto`, `off`, or the one of `factors` to use.
    pub(super) fn among<F: Factor + 'static>(
        names: (&'static str, &'static str),
        race: &'static str,
        factors: impl IntoIterator<Item = F>,
        value: &str,
    ) -> Self {
        let switch = |factor: &F| match value {
            "auto" => Switch::Auto,
            _ if value == factor.value() => Switch::On,
            _ => Switch::Off,
        };
        Self::of(
            names,
            race,
            factors
                .into_iter()
                .map(|factor| (switch(&factor), factor))
                .map(|(switch, factor)| (factor, switch)),
        )
    }
}

/// A factor, with what the recipe says of it.
#[derive(Clone)]
pub struct Choice {
    pub key: &'static str,
    pub switch: Switch,
    /// False for one that only a recipe or a bundle brings in.
    pub is_raced: bool,
    pub factor: Arc<dyn Factor>,
}

impl Choice {
    pub fn is_asked(&self) -> bool {
        self.switch == Switch::On
    }

    pub fn name(&self) -> String {
        self.factor.to_string()
    }
}

/// The file name and the text of a licence.
pub type Notice = (String, PathBuf);

/// All that some factors do to a variant.
#[derive(Clone, Debug, Default)]
pub struct Effect {
    pub edits: Edits,
    /// Those that must be shipped with it.
    pub notices: Vec<Notice>,
    /// The sources that a bundle is to carry.
    pub carried: Vec<PathBuf>,
    /// The folder of BOLT's profiles, one for each program.
    pub bolt: Option<PathBuf>,
}

impl Effect {
    pub(super) fn edit_each(&mut self, programs: &[Program<'_>], edit: impl Fn(&mut LinkEdit)) {
        programs.iter().for_each(|program| edit(self.edits.entry(program.link.output.clone()).or_default()));
    }
}

/// The build with PGO and LTO, which factors are added to.
#[derive(Clone, Copy)]
pub struct FinalBuild<'a> {
    pub store: &'a Store,
    pub recipe: &'a Recipe,
    pub project: &'a Project,
    pub folder: BuildFolder<'a>,
    pub built: &'a Built,
    pub profiler: &'a Profiler,
    pub profile: Option<&'a Profile>,
    pub bundle: Option<&'a Bundle>,
    pub training: &'a [Workload],
}

/// One of its programs.
pub struct Program<'a> {
    pub index: usize,
    pub path: PathBuf,
    pub binary: Binary,
    pub link: &'a Link,
}

pub(super) fn c_compiler(project: &Project) -> Result<&CCompiler> {
    project
        .cc
        .as_ref()
        .ok_or_else(|| failed!("it is built from C, and the project's linker is not gcc or clang"))
}

impl<'a> FinalBuild<'a> {
    pub fn is_concerned_by(&self, choice: &Choice) -> bool {
        let programs = self.built.variant.shipped().paths();
        programs.iter().any(|program| choice.factor.concerns(self.recipe, self.project, Some(program)))
    }

    /// The programs that can have this factor, or else why the first cannot.
    pub fn fitting(&self, choice: &Choice) -> Result<Result<Vec<Program<'a>>, Unfit>> {
        let (mut fit, mut reasons) = (Vec::new(), Vec::new());
        for (index, path) in self.built.unfinished().paths().into_iter().enumerate() {
            let (Some(binary), Some(link)) = (Binary::read(&path), &self.built.links()[index]) else {
                reasons.push(Unfit::Cannot(format!(
                    "pgoforge did not see {} being linked",
                    files::name_of(&path)
                )));
                continue;
            };
            let program = Program { index, path, binary, link };
            match survivable(choice.factor.precondition(self, &program))? {
                Ok(None) => fit.push(program),
                Ok(Some(Unfit::Unproven(_))) if choice.is_asked() => fit.push(program),
                Ok(Some(unfit)) => reasons.push(unfit),
                Err(failure) => reasons.push(Unfit::Cannot(failure)),
            }
        }
        Ok(if fit.is_empty() { Err(reasons.remove(0)) } else { Ok(fit) })
    }

    /// A program linked again, with its symbols.
    pub(super) fn with_symbols(&self, program: &Program<'_>) -> Result<PathBuf> {
        let edit = LinkEdit { with_symbols: true, ..LinkEdit::default() };
        let linked = program.link.repeat(&edit, &self.built.finishing(program.index), self.store)?;
        linked.map_err(|shortfall| failed!("{shortfall}"))
    }
}
