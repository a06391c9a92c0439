//! What the stage commands hand each other.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::builder::{Runner, Variant};
use crate::error::{Result, usage};
use crate::pipeline::trained::Trained;
use crate::pipeline::workspace::Workspace;
use crate::profile::bundle;
use crate::recipe::Recipe;
use crate::record::Record;
use crate::store::checked_archive::Manifest;
use crate::store::{Digest, files};
use crate::toolchain::Profiler;

pub use crate::pipeline::publish::{INSTRUMENTED, OPTIMIZED};

/// The folder of gcc's notes, which name the functions.
pub const NOTES: &str = "notes";

#[derive(Deserialize, Serialize)]
pub struct Instrumented {
    /// What the profile will have been made from.
    pub made: bundle::Manifest,
    /// The generic build, and the instrumented one.
    pub variants: Vec<Packed>,
    pub profiler: Profiler,
    /// Where it was built.
    pub place: PathBuf,
    pub runner: Option<Vec<String>>,
}

impl Manifest for Instrumented {
    const FILE: &str = "instrumented.json";
    const KIND: &str = "an instrumented build";
}

/// The raw counts of a share of the training runs, in a folder for each workload.
#[derive(Deserialize, Serialize)]
pub struct Counted {
    pub made: bundle::Manifest,
    /// The instrumented variant's digest.
    pub build: Digest,
    /// The name, weight and identity of each workload.
    pub workloads: Vec<(String, f64, Digest)>,
    pub number: usize,
    pub of: usize,
}

impl Manifest for Counted {
    const FILE: &str = "shard.json";
    const KIND: &str = "a shard";
}

#[derive(Deserialize, Serialize)]
pub struct Optimized {
    /// The result, and then any that is to take its place if it proves too slow. Each is in the folder of its number.
    pub outcomes: Vec<PackedOutcome>,
    pub runner: Option<Vec<String>>,
    pub trained: Trained,
}

#[derive(Deserialize, Serialize)]
pub struct PackedOutcome {
    pub record: Record,
    /// What the benchmark is to time: the generic build, the result, and any others.
    pub variants: Vec<Packed>,
}

impl Manifest for Optimized {
    const FILE: &str = "optimized.json";
    const KIND: &str = "an optimized build";
}

/// A variant, whose tree is in the folder of its number.
#[derive(Deserialize, Serialize)]
pub struct Packed {
    name: String,
    programs: Vec<PathBuf>,
    digest: Digest,
    /// A generic build that the recipe names is no tree of ours, and must be on every machine.
    is_installed: bool,
}

impl Packed {
    /// The first of `variants` is the generic build.
    pub fn all(variants: &[Variant], recipe: &Recipe) -> Vec<Self> {
        let pack = |(index, Variant { name, programs, digest, .. }): (usize, Variant)| Self {
            name,
            programs,
            digest,
            is_installed: index == 0 && recipe.build.generic.is_some(),
        };
        variants.iter().cloned().enumerate().map(pack).collect()
    }

    pub fn fill(packed: &[Self], variants: &[Variant], folder: &Path) -> Result<()> {
        let own = variants.iter().enumerate().filter(|(index, _)| !packed[*index].is_installed);
        own.into_iter().try_for_each(|(index, variant)| {
            files::copy_tree_exactly(&variant.shipped().tree, &folder.join(index.to_string()))
        })
    }

    pub fn open(packed: &[Self], folder: &Path, workspace: &Workspace) -> Result<Vec<Variant>> {
        let open = |(index, packed): (usize, &Self)| {
            if packed.is_installed {
                let generic = workspace.named_generic(&workspace.recipe, &packed.programs)?;
                return generic.filter(|generic| generic.digest == packed.digest).ok_or_else(|| {
                    usage!("the archive was made with a `build.generic`, and the recipe names none or another binary")
                });
            }
            let tree = folder.join(index.to_string());
            let is_whole = !packed.programs.is_empty()
                && packed.programs.iter().all(|program| files::stays_inside(program));
            if !is_whole || Digest::of_tree(&tree)? != packed.digest {
                return Err(usage!("the archive's {} build is not the one that was packed", packed.name));
            }
            let copy = workspace.store.scratch("unpacked")?.join("tree");
            files::copy_tree_exactly(&tree, &copy)?;
            Ok(Variant::keep(&packed.name, &copy, &packed.programs, &workspace.store)?.0)
        };
        if packed.len() < 2 {
            return Err(usage!("the archive holds no build"));
        }
        packed.iter().enumerate().map(open).collect()
    }
}

/// `path`, or the file of this `name` in it.
pub fn within(path: &Path, name: &str) -> PathBuf {
    if path.is_dir() { path.join(name) } else { path.into() }
}

/// The build machine's runner is of no use on a machine of the target's own kind.
pub fn runner(workspace: &Workspace, target: &str, configured: Option<&[String]>) -> Result<Runner> {
    Runner::find(&workspace.recipe.build, target, configured.filter(|_| crate::toolchain::is_foreign(target)))
}
