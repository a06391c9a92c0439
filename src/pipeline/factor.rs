//! The factors that are tried after the final build, each defined once.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::Session;
use super::candidate::Candidates;
use crate::builder::Relink;
use crate::error::{Result, failed};
use crate::process::Cmd;
use crate::profile::Counts;
use crate::recipe::{AllocatorChoice, Collector, Optimize, Switch};
use crate::store::files;
use crate::toolchain::allocator::{self, Allocator};
use crate::toolchain::bolt::Bolt;
use crate::toolchain::copies::Width;
use crate::toolchain::elf::{Binary, Detail};
use crate::toolchain::{Missing, collector, heap_users, is_foreign, page_pool};

const HUGE_PAGE: u64 = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Factor {
    Collector(Collector),
    StaticLibraries,
    PagePool,
    Allocator(Allocator),
    Copies(Width),
    FunctionOrder,
    FoldCode,
    HugePages,
    Bolt,
}

/// Factors that are raced together, on top of the winners of the heats before.
pub struct Heat {
    pub name: &'static str,
    pub factors: Vec<Factor>,
    /// Whether they exclude each other.
    pub rivals: bool,
}

impl Heat {
    /// In order, without the factors that the recipe turns off.
    pub fn all(optimize: &Optimize) -> Vec<Self> {
        let mut heats = Self::every(optimize);
        heats
            .iter_mut()
            .for_each(|heat| heat.factors.retain(|factor| factor.switch(optimize) != Switch::Off));
        heats
    }

    pub fn every(optimize: &Optimize) -> Vec<Self> {
        let collectors =
            optimize.collector.settings.map_or(collector::CANDIDATES.into(), |settings| vec![settings]);
        let heat = |name, factors: &[Factor], rivals| Self { name, factors: factors.into(), rivals };
        vec![
            heat(
                "collector settings",
                &collectors.into_iter().map(Factor::Collector).collect::<Vec<_>>(),
                true,
            ),
            heat("static libraries", &[Factor::StaticLibraries], false),
            heat("the page pool", &[Factor::PagePool], false),
            heat("allocators", &[Allocator::Mimalloc, Allocator::Jemalloc].map(Factor::Allocator), true),
            heat("narrow copies", &[Width::Words, Width::Tags].map(Factor::Copies), true),
            heat("link options", &[Factor::FunctionOrder, Factor::FoldCode, Factor::HugePages], false),
            heat("BOLT", &[Factor::Bolt], false),
        ]
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allocator(allocator) => allocator.fmt(out),
            Self::Copies(_) | Self::Collector(_) => write!(out, "{} ({})", self.key(), self.values().0),
            other => out.write_str(other.key()),
        }
    }
}

impl Factor {
    /// Those that may be raced; or, where none is, those that the recipe or the bundle asks for.
    pub fn wanted(session: &Session<'_>) -> Vec<Self> {
        let optimize = &session.recipe.optimize;
        let bundled = || session.bundle.iter().flat_map(|bundle| bundle.manifest.factors.iter().flatten());
        let is_given = |factor: &Self| {
            factor.switch(optimize) == Switch::On || bundled().any(|name| *name == factor.to_string())
        };
        let all = Heat::all(optimize).into_iter().flat_map(|heat| heat.factors);
        all.filter(|factor| session.races() || is_given(factor)).collect()
    }

    /// Its key under `[optimize]`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Collector(_) => "collector",
            Self::StaticLibraries => "static-libraries",
            Self::PagePool => "page-pool",
            Self::Allocator(_) => "allocator",
            Self::Copies(_) => "narrow-copies",
            Self::FunctionOrder => "function-order",
            Self::FoldCode => "fold-code",
            Self::HugePages => "huge-pages",
            Self::Bolt => "bolt",
        }
    }

    /// The values of its key that ask for it, and that ask for none of its kind.
    pub fn values(self) -> (String, &'static str) {
        match self {
            Self::Collector(settings) => (settings.to_string(), "off"),
            Self::Allocator(allocator) => (allocator.to_string(), "system"),
            Self::Copies(width) => (width.to_string(), "off"),
            _ => ("on".into(), "off"),
        }
    }

    pub fn switch(self, optimize: &Optimize) -> Switch {
        let among_rivals = |chosen: String| match chosen {
            _ if chosen == "auto" => Switch::Auto,
            _ if chosen == self.values().0 => Switch::On,
            _ => Switch::Off,
        };
        match self {
            Self::Collector(_) => optimize.collector.switch,
            Self::StaticLibraries => optimize.static_libraries,
            Self::PagePool => optimize.page_pool,
            Self::Allocator(_) => among_rivals(optimize.allocator.to_string()),
            Self::Copies(_) => among_rivals(optimize.narrow_copies.to_string()),
            Self::FunctionOrder => optimize.function_order,
            Self::FoldCode => optimize.fold_code,
            Self::HugePages => optimize.huge_pages,
            Self::Bolt => optimize.bolt,
        }
    }

    /// False for a factor of another kind of program, which is not worth a line in the report.
    pub fn concerns(self, session: &Session<'_>, program: &Path) -> bool {
        match self {
            Self::Collector(_) => collector::is_used_by(program),
            Self::StaticLibraries => !session.recipe.optimize.static_links.is_empty(),
            Self::Copies(_) => session.builder.project().system == "cargo",
            Self::PagePool => session.builder.project().system == "zig",
            _ => true,
        }
    }

    /// Why it cannot help program number `index`, if it cannot.
    pub fn obstacle(self, candidates: &Candidates<'_>, index: usize) -> Result<Option<String>> {
        let (links, optimize) = (candidates.links, &candidates.forge.session.recipe.optimize);
        let program = &links.built.variant.paths()[index];
        let Some(binary) = Binary::read(program) else { return Ok(Some("it is not an ELF file".into())) };
        let unless = |applies: bool, reason: &str| (!applies).then(|| reason.to_string());
        Ok(match self {
            Self::Collector(_) => {
                unless(collector::is_used_by(program), "the program does not start the Boehm collector")
            }
            Self::StaticLibraries => {
                let is_linked = optimize
                    .static_links
                    .keys()
                    .any(|library| links.has_word(index, &format!("-l{library}")));
                unless(is_linked, "its link has none of the libraries in `optimize.static-links`")
            }
            Self::PagePool => {
                unless(page_pool::can_serve(program), "the program does not map memory through a shared libc")
            }
            Self::Allocator(_) if candidates.has_global_allocator()? => {
                Some("the program has an allocator of its own (`#[global_allocator]`)".into())
            }
            Self::Allocator(_) => match allocator::obstacle(&candidates.with_symbols(index)?, &binary) {
                None if self.switch(optimize) == Switch::Auto => {
                    let tree = &links.built.variant.tree;
                    let all: Vec<_> = files::walk(tree)?.iter().map(|file| tree.join(file)).collect();
                    heap_users::hazard(&all)?.map(|hazard| hazard.to_string())
                }
                obstacle => obstacle,
            },
            Self::Copies(_) if links.bitcode(index).is_none() => {
                Some("it is for Rust programs under fat LTO".into())
            }
            Self::Copies(_) if binary.detail == Detail::Debug => {
                Some("it would lose the program's debug information".into())
            }
            Self::Copies(_) => candidates.code_generator()?.as_ref().err().map(Missing::to_string),
            Self::FunctionOrder if candidates.profile.is_none() => Some("it needs a profile".into()),
            Self::FunctionOrder | Self::FoldCode => {
                let has_option =
                    ["-fuse-ld=lld", "-fuse-ld=mold"].iter().any(|linker| links.has_word(index, linker));
                unless(has_option, "the project's linker is not lld or mold")
            }
            Self::HugePages => unless(
                binary.text_size >= HUGE_PAGE || collector::is_used_by(program),
                "its code would not fill one huge page",
            ),
            Self::Bolt if is_foreign(&candidates.forge.session.builder.project().target) => {
                Some("it cannot instrument a program for another processor".into())
            }
            Self::Bolt if binary.is_static => {
                Some("a statically linked program does not write BOLT's counts when it exits".into())
            }
            Self::Bolt => candidates.bolt()?.as_ref().err().map(Missing::to_string),
        })
    }

    /// Adds it to the link of program number `index`, as one of `all`. Any file that this needs goes in `folder`.
    pub fn apply(
        self,
        all: &[Self],
        relink: &mut Relink,
        candidates: &Candidates<'_>,
        index: usize,
        folder: &Path,
    ) -> Result<()> {
        let session = candidates.forge.session;
        let cc = || session.builder.project().cc.as_ref().ok_or_else(|| failed!("it needs a C compiler"));
        match self {
            Self::Collector(settings) => {
                relink.first.push(collector::object(
                    settings,
                    all.contains(&Self::HugePages),
                    cc()?,
                    session.store(),
                )?);
                relink.flags.push(collector::LINK_FLAG.into());
            }
            Self::PagePool => {
                relink.first.push(page_pool::object(cc()?, session.store())?);
                relink.flags.push(page_pool::LINK_FLAG.into());
            }
            Self::StaticLibraries => {
                for (library, command) in &session.recipe.optimize.static_links {
                    let flags = Cmd::from_words(command.words()).folder(&session.recipe.folder).read()?;
                    relink
                        .swaps
                        .insert(format!("-l{library}"), flags.split_whitespace().map(String::from).collect());
                }
                // With all its symbols exported, the program would keep the whole of each library.
                relink.flags.push("-Wl,--gc-sections,--exclude-libs,ALL".into());
            }
            Self::Allocator(allocator) => {
                relink.first.push(candidates.forge.background.allocator(allocator)?.object);
                relink.flags.push("-pthread".into());
            }
            Self::Copies(width) => relink.object = Some(candidates.narrowed(index, width)?),
            Self::FunctionOrder => {
                let list = folder.join("order");
                let profile = candidates.profile.ok_or_else(|| failed!("it needs a profile"))?;
                let counts = Counts::read(&candidates.toolchain.profiler, &profile.data, None)?;
                files::write(
                    &list,
                    counts.0.iter().map(|function| format!("{}\n", function.symbol)).collect::<String>(),
                )?;
                relink
                    .flags
                    .push(format!("-Wl,--symbol-ordering-file={},--no-warn-symbol-ordering", list.display()));
            }
            Self::FoldCode => relink.flags.push("-Wl,--icf=safe".into()),
            // The kernel can map a file with huge pages only where its offsets and addresses line up on them.
            Self::HugePages => {
                relink.flags.push(format!("-Wl,-z,max-page-size={HUGE_PAGE},-z,separate-code"))
            }
            Self::Bolt => {
                relink.with_symbols = true;
                let session = candidates.forge.session;
                let cc =
                    session.builder.project().cc.as_ref().ok_or_else(|| failed!("it needs a C compiler"))?;
                let (objects, flags) = Bolt::link_additions(cc, session.store())?;
                relink.first.extend(objects);
                relink.flags.extend(flags);
            }
        }
        Ok(())
    }
}

/// Fails now if the recipe asks by name for a factor whose tools are missing.
pub fn check_asked(session: &Session<'_>) -> Result<()> {
    let optimize = &session.recipe.optimize;
    if optimize.bolt == Switch::On || (!session.races() && Factor::wanted(session).contains(&Factor::Bolt)) {
        Bolt::find()?.map_err(Missing::into_error)?;
    }
    let names_allocator = !matches!(optimize.allocator, AllocatorChoice::Auto | AllocatorChoice::System);
    if names_allocator && session.builder.project().cc.is_none() {
        return Err(failed!(
            "{} is built from C, and the project's linker is not gcc or clang",
            optimize.allocator
        ));
    }
    Ok(())
}
