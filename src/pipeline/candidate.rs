//! Making a variant with a given set of factors, from the final build's machine code.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use super::Forge;
use super::factor::Factor;
use crate::builder::{Links, Relink, Variant};
use crate::error::{Result, failed, survivable};
use crate::process::{Log, cores, spread};
use crate::profile::Profile;
use crate::profile::bolt::{self, Edges};
use crate::profile::bundle::Bundle;
use crate::store::{Digest, Key, files};
use crate::toolchain::allocator::{self, Allocator};
use crate::toolchain::bolt::{Bolt, Outcome};
use crate::toolchain::copies::{CodeGenerator, Width};
use crate::toolchain::elf::Binary;
use crate::toolchain::heap_users;
use crate::toolchain::{Missing, Profiler, Toolchain};
use crate::workload::Conditions;

/// Each of BOLT's processes writes a whole file, so a workload with very many inputs is sampled.
const MOST_BOLT_RUNS: usize = 200;

/// A variant, and the factors that it has on top of PGO and LTO.
#[derive(Clone)]
pub struct Candidate {
    pub variant: Variant,
    pub factors: Vec<Factor>,
    /// The folder of BOLT's profiles, one for each program.
    pub bolt: Option<PathBuf>,
    pub allocator: Option<(Allocator, allocator::Built)>,
}

impl Candidate {
    /// The file name and the notice of each thing that was linked in.
    pub fn licences(&self) -> Vec<(String, PathBuf)> {
        self.allocator.iter().map(|(name, built)| (format!("{name}.txt"), built.licence.clone())).collect()
    }
}

pub struct Candidates<'a> {
    pub forge: &'a Forge<'a>,
    pub links: &'a Links<'a>,
    pub toolchain: &'a Toolchain,
    pub profile: Option<&'a Profile>,
    bolt: OnceCell<Result<Bolt, Missing>>,
    code_generator: OnceCell<Result<CodeGenerator, Missing>>,
}

fn once<T>(cell: &OnceCell<T>, find: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(found) => Ok(found),
        None => find().map(|found| cell.get_or_init(|| found)),
    }
}

impl<'a> Candidates<'a> {
    pub fn new(
        forge: &'a Forge<'a>,
        links: &'a Links<'a>,
        toolchain: &'a Toolchain,
        profile: Option<&'a Profile>,
    ) -> Self {
        Self { forge, links, toolchain, profile, bolt: OnceCell::new(), code_generator: OnceCell::new() }
    }

    pub fn bolt(&self) -> Result<&Result<Bolt, Missing>> {
        once(&self.bolt, Bolt::find)
    }

    /// The final build as it is.
    pub fn plain(&self) -> Candidate {
        Candidate {
            variant: self.links.built.variant.clone(),
            factors: Vec::new(),
            bolt: None,
            allocator: None,
        }
    }

    /// Program number `index`, linked again with its symbols.
    pub fn with_symbols(&self, index: usize) -> Result<PathBuf> {
        let store = self.forge.session.store();
        let step =
            store.quiet_step(Key::new("symbols").with(self.links.built.key()).with(&index), |folder| {
                self.links.link(
                    index,
                    &Relink { with_symbols: true, ..Relink::default() },
                    &folder.join("program"),
                    &store.log("link with symbols")?,
                )
            })?;
        Ok(step.folder.join("program"))
    }

    pub fn code_generator(&self) -> Result<&Result<CodeGenerator, Missing>> {
        let Profiler::Llvm(profdata) = &self.toolchain.profiler else { return Err(failed!("it needs LLVM")) };
        once(&self.code_generator, || CodeGenerator::beside(profdata))
    }

    /// The object of program number `index` with narrower copies. Every width that may be raced
    /// is generated at once, each on its own core.
    pub fn narrowed(&self, index: usize, width: Width) -> Result<PathBuf> {
        let (session, built) = (self.forge.session, self.links.built);
        let generator = self.code_generator()?.clone().map_err(Missing::into_error)?;
        let bitcode = self.links.bitcode(index).ok_or_else(|| failed!("rustc left no bitcode"))?;
        let shipped = Binary::read(&built.variant.paths()[index]).unwrap_or_default();
        let widths = Factor::wanted(session)
            .into_iter()
            .filter_map(|factor| if let Factor::Copies(width) = factor { Some(width) } else { None });
        let widths: Vec<_> = widths.collect();
        let object = |folder: &Path, width: Width| folder.join(format!("{width}.o"));
        let key = Key::new("copies").with(built.key()).with(&index).with(&generator).with(&widths);
        let step = session.store().quiet_step(key, |folder| {
            let log = session.store().log("narrow the copies")?;
            spread(widths.len(), cores(), |which| {
                generator.narrow(&bitcode, widths[which], &shipped, &object(folder, widths[which]), &log)
            })
            .map(drop)
        })?;
        Ok(object(&step.folder, width))
    }

    /// A Rust crate defines `__rust_alloc` only for a `#[global_allocator]`.
    pub fn has_global_allocator(&self) -> Result<bool> {
        let defines_it =
            || Ok(self.links.built.applied()?.iter().any(|function| function.contains("___rust_alloc ")));
        Ok(self
            .forge
            .session
            .store()
            .quiet_step(Key::new("global allocator").with(self.links.built.key()), |_| defines_it())?
            .facts)
    }

    pub fn is_concerned_by(&self, factor: Factor) -> bool {
        self.links.built.variant.paths().iter().any(|program| factor.concerns(self.forge.session, program))
    }

    /// For each program, why `factor` cannot help it.
    pub fn obstacles(&self, factor: Factor) -> Result<Vec<Option<String>>> {
        let programs = 0..self.links.built.variant.programs.len();
        programs.map(|index| Ok(survivable(factor.obstacle(self, index))?.unwrap_or_else(Some))).collect()
    }

    /// Gives each program those of `factors` that can help it.
    pub fn make(&self, factors: &[Factor]) -> Result<Candidate> {
        let (plain, store) = (&self.links.built.variant, self.forge.session.store());
        let name = factors.iter().map(Factor::to_string).collect::<Vec<_>>().join(" + ");
        let mut key = Key::new("candidate").with(self.links.built.key()).with(factors);
        let (mut linked_in, given) = (None, self.forge.session.bundle.as_ref().and_then(Bundle::bolt));
        for factor in factors {
            key = match factor {
                Factor::Allocator(allocator) => {
                    let built = self.forge.background.allocator(*allocator)?;
                    linked_in = Some((*allocator, built.clone()));
                    key.with(&built.object)
                }
                Factor::StaticLibraries => key.with(&self.forge.session.recipe.optimize.static_links),
                Factor::Bolt => {
                    let training: Vec<_> =
                        self.forge.workloads.train.iter().map(|own| (&own.key, own.spec.weight)).collect();
                    key.with(&self.bolt()?.as_ref().ok())
                        .with(&given)
                        .with(&self.forge.session.recipe.gate.min_applied)
                        .with(&given.is_none().then_some(training))
                }
                _ => key,
            };
        }
        let step = store.step(&format!("link with {name}"), key, |folder, log| {
            let tree = folder.join("tree");
            files::copy_tree(&plain.tree, &tree)?;
            let mut relinks = vec![None; plain.programs.len()];
            for factor in factors {
                for (index, _) in
                    self.obstacles(*factor)?.iter().enumerate().filter(|(_, obstacle)| obstacle.is_none())
                {
                    factor.apply(factors, relinks[index].get_or_insert_default(), self, index, folder)?;
                }
            }
            let mut for_bolt = Vec::new();
            for (index, relink) in
                relinks.iter().enumerate().filter_map(|(index, relink)| Some((index, relink.as_ref()?)))
            {
                self.links.link(
                    index,
                    relink,
                    &files::real_path(&tree.join(&plain.programs[index]))?,
                    log,
                )?;
                if linked_in.as_ref().is_some_and(|(_, built)| relink.first.contains(&built.object))
                    && let Some(hazard) = heap_users::hidden_functions(&tree.join(&plain.programs[index]))?
                {
                    return Err(failed!("{hazard}"));
                }
                for_bolt.extend(relink.with_symbols.then_some(index));
            }
            if !for_bolt.is_empty() {
                self.reorder(
                    &Variant { tree: tree.clone(), ..plain.clone() },
                    &for_bolt,
                    &folder.join("bolt"),
                    log,
                )?;
            }
            // How a file was written decides the size of its pages in the cache, which a short run
            // can feel. So every variant's programs come out of the same copy.
            for program in &plain.programs {
                let (program, written) = (files::real_path(&tree.join(program))?, folder.join("written"));
                files::rename(&program, &written)?;
                files::copy(&written, &program)?;
                files::remove(&written)?;
            }
            Digest::of_tree(&tree)
        })?;
        let variant = Variant {
            name,
            tree: step.folder.join("tree"),
            programs: plain.programs.clone(),
            digest: step.facts,
        };
        let bolt = Some(step.folder.join("bolt")).filter(|folder| folder.exists());
        Ok(Candidate { variant, factors: factors.into(), bolt, allocator: linked_in })
    }

    /// BOLT's round: instruments the programs numbered `which`, trains them, and rewrites them in place.
    fn reorder(&self, variant: &Variant, which: &[usize], profiles: &Path, log: &Log) -> Result<()> {
        let bolt = self.bolt()?.clone().map_err(Missing::into_error)?;
        let scratch = self.forge.session.store().scratch("bolt")?;
        let programs =
            variant.paths().iter().map(|program| files::real_path(program)).collect::<Result<Vec<_>>>()?;
        let original = |index: usize| scratch.join(format!("{index}.original"));
        let counts = |index: usize| scratch.join(index.to_string());
        let shipped = self.links.built.variant.paths();
        let profile = |index: usize| profiles.join(format!("{}.fdata", files::name_of(&shipped[index])));
        which.iter().try_for_each(|index| files::rename(&programs[*index], &original(*index)))?;
        if let Some(given) = self.forge.session.bundle.as_ref().and_then(Bundle::bolt) {
            files::copy_tree(&given, profiles)?;
        } else {
            for &index in which {
                files::create_folder(&counts(index))?;
                bolt.instrument(&original(index), &programs[index], &counts(index).join("counts"), log)?;
            }
            let folders: Vec<_> = which.iter().map(|index| counts(*index)).collect();
            let parts = self.train_for_bolt(&variant.renamed("BOLT-instrumented"), &folders)?;
            which.iter().zip(parts).try_for_each(|(index, parts)| bolt::merge(&parts, &profile(*index)))?;
        }
        let (mut reordered, least) = (0, self.forge.session.recipe.gate.min_applied.0);
        for &index in which {
            files::remove(&programs[index])?;
            if profile(index).exists() {
                let shipped = Binary::read(&shipped[index]).unwrap_or_default();
                let outcome = bolt.optimize(
                    &original(index),
                    &programs[index],
                    &profile(index),
                    least,
                    shipped.detail,
                    log,
                )?;
                if let Outcome::TooLittleApplied(share) = outcome {
                    let (share, least) = (share * 100.0, least * 100.0);
                    return Err(failed!(
                        "BOLT applied {share:.1}% of its own counts, and must apply {least:.1}%"
                    ));
                }
                reordered += 1;
            } else {
                files::copy(&shipped[index], &programs[index])?;
            }
        }
        files::remove(&scratch)?;
        if reordered == 0 {
            Err(failed!("training left no counts for BOLT, which writes them only in a normal exit"))
        } else {
            Ok(())
        }
    }

    /// For each of the `folders` that a program writes to, each workload's counts and weight.
    fn train_for_bolt(&self, variant: &Variant, folders: &[PathBuf]) -> Result<Vec<Vec<(Edges, f64)>>> {
        let store = self.forge.session.store();
        let mut parts: Vec<_> = folders.iter().map(|_| Vec::new()).collect();
        for workload in &self.forge.workloads.train {
            let stride = workload.cases.len().div_ceil(MOST_BOLT_RUNS);
            workload.for_each_case(|index| match index % stride {
                0 => workload
                    .run(
                        index,
                        variant,
                        store,
                        Conditions { is_instrumented: true, ..Conditions::default() },
                    )?
                    .expected()
                    .map(drop),
                _ => Ok(()),
            })?;
            for (folder, parts) in folders.iter().zip(&mut parts) {
                let mut edges = Edges::default();
                files::list(folder)?.iter().try_for_each(|file| edges.absorb(file))?;
                parts.push((edges, workload.spec.weight));
            }
        }
        Ok(parts)
    }
}
