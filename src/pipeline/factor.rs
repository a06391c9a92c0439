//! The factors that are tried after the final build, each defined once.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::Session;
use super::candidate::Candidates;
use crate::builder::Relink;
use crate::error::{Result, failed};
use crate::profile::Counts;
use crate::recipe::{AllocatorChoice, Optimize, Switch};
use crate::store::files;
use crate::toolchain::Missing;
use crate::toolchain::allocator::{self, Allocator};
use crate::toolchain::bolt::Bolt;
use crate::toolchain::copies::Width;
use crate::toolchain::elf::{Binary, Detail};

const HUGE_PAGE: u64 = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Factor {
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
    pub factors: &'static [Factor],
    /// Whether they exclude each other.
    pub rivals: bool,
}

pub const HEATS: [Heat; 4] = [
    Heat {
        name: "allocators",
        factors: &[Factor::Allocator(Allocator::Mimalloc), Factor::Allocator(Allocator::Jemalloc)],
        rivals: true,
    },
    Heat {
        name: "narrow copies",
        factors: &[Factor::Copies(Width::Words), Factor::Copies(Width::Tags)],
        rivals: true,
    },
    Heat {
        name: "link options",
        factors: &[Factor::FunctionOrder, Factor::FoldCode, Factor::HugePages],
        rivals: false,
    },
    Heat { name: "BOLT", factors: &[Factor::Bolt], rivals: false },
];

impl fmt::Display for Factor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allocator(allocator) => allocator.fmt(out),
            Self::Copies(width) => write!(out, "{} ({width})", self.key()),
            other => out.write_str(other.key()),
        }
    }
}

impl Factor {
    pub fn all() -> impl Iterator<Item = Self> {
        HEATS.iter().flat_map(|heat| heat.factors).copied()
    }

    /// Those that the recipe has not turned off.
    pub fn wanted(session: &Session<'_>) -> impl Iterator<Item = Self> {
        Self::all().filter(|factor| factor.switch(&session.recipe().optimize) != Switch::Off)
    }

    /// Its key under `[optimize]`.
    pub fn key(self) -> &'static str {
        match self {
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
            Self::Allocator(_) => among_rivals(optimize.allocator.to_string()),
            Self::Copies(_) => among_rivals(optimize.narrow_copies.to_string()),
            Self::FunctionOrder => optimize.function_order,
            Self::FoldCode => optimize.fold_code,
            Self::HugePages => optimize.huge_pages,
            Self::Bolt => optimize.bolt,
        }
    }

    /// Why it cannot help program number `index`, if it cannot.
    pub fn obstacle(self, candidates: &Candidates<'_>, index: usize) -> Result<Option<String>> {
        let program = &candidates.links.built.variant.paths()[index];
        let Some(binary) = Binary::read(program) else { return Ok(Some("it is not an ELF file".into())) };
        let unless = |applies: bool, reason: &str| (!applies).then(|| reason.to_string());
        Ok(match self {
            Self::Allocator(_) if candidates.has_global_allocator()? => {
                Some("the program has an allocator of its own (`#[global_allocator]`)".into())
            }
            Self::Allocator(_) => allocator::obstacle(&candidates.with_symbols(index)?, &binary),
            Self::Copies(_) if candidates.links.bitcode(index).is_none() => {
                Some("it is for Rust programs under fat LTO".into())
            }
            Self::Copies(_) if binary.detail == Detail::Debug => {
                Some("it would lose the program's debug information".into())
            }
            Self::Copies(_) => candidates.code_generator()?.as_ref().err().map(Missing::to_string),
            Self::FunctionOrder | Self::FoldCode => {
                unless(candidates.links.uses_lld(), "the project's linker is not lld or mold")
            }
            Self::HugePages => unless(binary.text_size >= HUGE_PAGE, "its code would not fill one huge page"),
            Self::Bolt if binary.is_static => {
                Some("a statically linked program does not write BOLT's counts when it exits".into())
            }
            Self::Bolt => candidates.bolt()?.as_ref().err().map(Missing::to_string),
        })
    }

    /// Adds it to the link of program number `index`. Any file that this needs goes in `folder`.
    pub fn apply(
        self,
        relink: &mut Relink,
        candidates: &Candidates<'_>,
        index: usize,
        folder: &Path,
    ) -> Result<()> {
        relink.with_symbols |= self == Self::Bolt;
        relink.flags.extend(match self {
            Self::Copies(width) => {
                relink.object = Some(candidates.narrowed(index, width)?);
                Vec::new()
            }
            Self::Allocator(allocator) => {
                relink.first.push(candidates.forge.allocators.get(allocator)?.object);
                vec!["-pthread".into()]
            }
            Self::FunctionOrder => {
                let list = folder.join("order");
                let counts = Counts::read(&candidates.toolchain.profiler, &candidates.profile.data, None)?;
                files::write(
                    &list,
                    counts.0.iter().map(|function| format!("{}\n", function.symbol)).collect::<String>(),
                )?;
                let order = format!("--symbol-ordering-file={}", list.display());
                vec!["-Xlinker".into(), order, "-Wl,--no-warn-symbol-ordering".into()]
            }
            Self::FoldCode => vec!["-Wl,--icf=safe".into()],
            // The kernel can map a file with huge pages only where its offsets and addresses line up on them.
            Self::HugePages => vec![format!("-Wl,-z,max-page-size={HUGE_PAGE},-z,separate-code")],
            Self::Bolt => vec!["-Wl,--emit-relocs".into()],
        });
        Ok(())
    }
}

/// Fails now if the recipe asks by name for a factor whose tools are missing.
pub fn check_asked(session: &Session<'_>) -> Result<()> {
    let optimize = &session.recipe().optimize;
    if optimize.bolt == Switch::On {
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
