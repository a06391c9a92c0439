//! Builds as steps.
//!
//! What a project's build reads cannot be known, so its own release build is run on every command, and
//! the cache of compiles and links makes that cheap. The other variants are keyed by what that showed.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{BuildFolder, Builder, Edits, Made, Project, Task, Variant};
use crate::error::{Error, Result, failed};
use crate::process::Log;
use crate::shim::{self, Link, Plan, evidence};
use crate::store::{Digest, Key, Step, files};
use crate::toolchain::Request;
use crate::toolchain::elf::Binary;

/// What this command found out about the inputs of every variant.
pub struct Observed {
    /// None if they are not known, so that each variant's build has to be run.
    inputs: Option<Digest>,
    pub plan: Plan,
    /// The project's own release build, if it was the way to find out.
    own: Option<Built>,
}

/// A variant, with what its build showed.
#[derive(Clone, Debug)]
pub struct Built {
    pub variant: Variant,
    /// As it was before `build.finish`.
    pub(super) unfinished: Variant,
    step: Step<Facts>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Facts {
    programs: Vec<PathBuf>,
    /// The digest of its tree, and the name under which the store has that.
    tree: (Digest, Digest),
    /// For each program, unless its link passed the shims by.
    links: Vec<Option<Link>>,
    /// The files outside the store that compilers and linkers read.
    reads: BTreeMap<PathBuf, Digest>,
    was_unoptimized: bool,
    /// The C files that clang was to take over, and did not.
    left_to_own: Vec<String>,
    /// The build's folder, in pieces so that it stays as it is when the store moves.
    place: Vec<String>,
}

impl Observed {
    /// Finds out by the project's own release build, unless the build system has a quicker way. `name` is that
    /// build's. With none, it is not wanted.
    pub fn of(builder: &dyn Builder, folder: BuildFolder<'_>, name: Option<&str>) -> Result<Self> {
        let (store, settings) = (folder.store, &builder.project().settings);
        let with_settings = |inputs: Digest| Key::new("inputs").with(settings).with(&inputs).digest();
        let inputs = builder.inputs(folder)?;
        let (None, Some(name)) = (&inputs, name) else {
            return Ok(Self { inputs: inputs.map(with_settings), plan: Plan::default(), own: None });
        };
        let (stage, latest) = (format!("build {name}"), Key::new("latest inputs").with(settings));
        let earlier = store.finished::<Option<Digest>>(latest.clone());
        let shown = if earlier.is_some() { format!("bring {name} up to date") } else { stage.clone() };
        store.events.recheck(&stage, &shown, || {
            let (key, mut found) = (Key::new("own build").with(settings), None);
            store.forget(key.clone())?;
            let step = store.quiet_step(key, |kept| {
                let task = Task { request: None, plan: &Plan::default(), edits: &Edits::new() };
                let (facts, made, tree) =
                    run(builder, folder, (name, &task), None, kept, &store.log(&stage)?)?;
                let plan = Plan::of(&made.seen, &tree, &made.programs)?;
                // A compiler that passed the shims by may have read any of the source.
                let unseen = (!plan.is_complete).then_some(&folder.snapshot.digest);
                let inputs =
                    made.inputs.map(|inputs| Key::new("own").with(&inputs).with(&facts.tree).with(&unseen));
                found = Some((inputs.map(|key| with_settings(key.digest())), plan));
                Ok(facts)
            })?;
            let (inputs, plan) = found.expect("the step was forgotten, so it ran");
            let is_same = inputs.is_some() && earlier.is_some_and(|earlier| earlier.facts == inputs);
            if !is_same {
                store.remember(latest, inputs.clone())?;
            }
            Ok((Self { inputs, plan, own: Some(Built::open(step, name, builder, folder)?) }, is_same))
        })
    }

    /// The project's own release build, if that has been made already.
    pub fn own(&self) -> Option<&Variant> {
        self.own.as_ref().map(|own| &own.variant)
    }

    /// The C compiler that the project's build really uses, if it is not like the one that was assumed.
    pub fn other_compiler(&self, project: &Project, folder: BuildFolder<'_>) -> Result<Option<&[String]>> {
        let (Some(used), Some(assumed)) = (&self.plan.compiler, &project.cc) else { return Ok(None) };
        let known = folder.shared.compilers.get(used, &folder.shared.reader, folder.store)?;
        Ok(known.is_some_and(|known| !known.is_like(assumed)).then_some(used))
    }

    /// The project's own release build.
    pub fn release(&self, name: &str, builder: &dyn Builder, folder: BuildFolder<'_>) -> Result<Built> {
        let task = Task { request: None, plan: &self.plan, edits: &Edits::new() };
        self.own.clone().map_or_else(|| self.step(name, builder, folder, &task), Ok)
    }

    /// Builds the variant that `request` describes, unless the store has it.
    pub fn build(
        &self,
        name: &str,
        builder: &dyn Builder,
        folder: BuildFolder<'_>,
        request: &Request<'_>,
        edits: &Edits,
    ) -> Result<Built> {
        self.step(name, builder, folder, &Task { request: Some(request), plan: &self.plan, edits })
    }

    fn step(
        &self,
        name: &str,
        builder: &dyn Builder,
        folder: BuildFolder<'_>,
        task: &Task<'_>,
    ) -> Result<Built> {
        let store = folder.store;
        let added = task.request.map(|request| (request.toolchain, builder.flags(request, folder)));
        let key = Key::new("build")
            .with(&builder.project().settings)
            .with(&self.inputs)
            .with(&added)
            .with(task.edits);
        let holds = |step: Step<Facts>| {
            let mut links =
                step.facts.links.iter().flatten().filter(|_| task.request.is_some_and(Request::is_final));
            self.inputs.is_some()
                && Variant::is_kept(&step.facts.tree.1, store)
                && links.all(|link| link.kept(store).is_some())
                && shim::first_changed(&step.facts.reads, &folder.shared.reader, store).is_none()
        };
        if !store.finished(key.clone()).is_some_and(holds) {
            store.forget(key.clone())?;
        }
        let own = self.own.as_ref().map(|own| own.unfinished.shipped());
        let step = store.step(&format!("build {name}"), key, |kept, log| {
            Ok(run(builder, folder, (name, task), own.as_ref(), kept, log)?.0)
        })?;
        Built::open(step, name, builder, folder)
    }
}

/// Builds, and leaves in `kept` what later steps ask of the build. Also gives the variant's tree.
fn run(
    builder: &dyn Builder,
    folder: BuildFolder<'_>,
    (name, task): (&str, &Task<'_>),
    own: Option<&Variant>,
    kept: &Path,
    log: &Log,
) -> Result<(Facts, Made, PathBuf)> {
    let tree = kept.join("tree");
    let made = folder.occupy(|| builder.build(task, folder, &tree, log)).map_err(|error| match error {
        Error::Usage(_) => error,
        _ => error.during(format!("the {name} build failed")),
    })?;
    check_portable(&tree, &folder.store.path(""))?;
    if task.request.is_some() {
        restore_static_libraries(&tree, own)?;
    }
    let compiled = || made.seen.compiled.values();
    // A compiler that was given `{cflags}` and passed the shims by left its evidence in the log.
    let logged = evidence::from_llvm(log.path())?.0;
    let linked = made.seen.linked.iter().flat_map(|(_, link)| &link.applied);
    let applied = compiled().flat_map(|own| &own.applied).chain(linked).chain(&made.applied).chain(&logged);
    files::write(&kept.join("applied"), applied.flat_map(|line| [line, "\n"]).collect::<String>())?;
    for (number, notes) in compiled().filter_map(|own| own.notes.as_ref()).enumerate() {
        files::copy(notes, &kept.join(format!("notes/{number}.gcno")))?;
    }
    files::write_json(&kept.join("sources"), &Vec::from_iter(compiled().flat_map(|own| &own.instrumented)))?;
    let links = made.programs.iter().map(|program| made.seen.link_of(&tree.join(program)).cloned()).collect();
    let (variant, place) = Variant::keep(name, &tree, &made.programs, folder.store)?;
    let facts = Facts {
        programs: made.programs.clone(),
        tree: (variant.digest.clone(), place),
        links,
        reads: made.seen.reads.clone(),
        was_unoptimized: compiled().any(|own| own.was_unoptimized),
        left_to_own: compiled().filter(|own| own.was_left).map(|own| own.source.clone()).collect(),
        place: folder.root().iter().map(files::text_of).collect(),
    };
    Ok((facts, made, variant.shipped().tree))
}

fn check_portable(tree: &Path, store: &Path) -> Result<()> {
    let store = files::text_of(store);
    for file in files::walk(tree)? {
        let runpath = Binary::read(&tree.join(&file)).and_then(|binary| binary.runpath);
        let target = std::fs::read_link(tree.join(&file)).ok().map(files::text_of);
        if let Some(place) = runpath.into_iter().chain(target).find(|place| place.contains(&store)) {
            return Err(failed!(
                "{} leans on the work folder, by a run path or a link to `{place}`\n\
                 Give `build.install`, with any run path relative to $ORIGIN. If it needs no library from there, \
                 configure it to have no run path; for CMake, -DCMAKE_SKIP_BUILD_RPATH=ON.",
                file.display()
            ));
        }
    }
    Ok(())
}

/// Other compilers could not link the static libraries and objects that are for LTO, so these come
/// from the project's `own` build.
fn restore_static_libraries(tree: &Path, own: Option<&Variant>) -> Result<()> {
    for file in files::walk(tree)? {
        let (ours, theirs) =
            (tree.join(&file), own.map(|own| own.tree.join(&file)).filter(|file| file.exists()));
        let is_static = file.extension().is_some_and(|end| end == "a" || end == "o") && !ours.is_symlink();
        if is_static && shim::holds_lto_code(&ours)? {
            let Some(theirs) = theirs else {
                return Err(failed!(
                    "{} is for LTO, which no other compiler could link\n\
                     Leave `build.control` on, so that it can be taken from the project's own build.",
                    file.display()
                ));
            };
            files::copy(&theirs, &ours).and_then(|()| files::copy_mode(&theirs, &ours))?;
        }
    }
    Ok(())
}

impl Built {
    fn open(step: Step<Facts>, name: &str, builder: &dyn Builder, folder: BuildFolder<'_>) -> Result<Self> {
        let Facts { programs, tree: (digest, place), .. } = &step.facts;
        let unfinished = Variant::kept(name, place, programs, digest, folder.store);
        Ok(Self { variant: super::finish::finish(&unfinished, builder.project(), folder)?, unfinished, step })
    }

    /// The tree as the project's build left it.
    pub fn unfinished(&self) -> Variant {
        self.unfinished.shipped()
    }

    /// The fingerprints of the functions that the build applied counts to.
    pub fn applied(&self) -> Result<HashSet<String>> {
        let list = files::read(&self.step.folder.join("applied"))?;
        Ok(String::from_utf8_lossy(&list).lines().map(String::from).collect())
    }

    /// Each C file that it instrumented, within the source, and its object, within the store.
    pub fn sources(&self) -> Vec<(PathBuf, PathBuf)> {
        files::read_json(&self.step.folder.join("sources")).unwrap_or_default()
    }

    /// The link of each program, unless it passed the shims by.
    pub fn links(&self) -> &[Option<Link>] {
        &self.step.facts.links
    }

    /// Whether the project itself asks its compiler for no optimization.
    pub fn was_unoptimized(&self) -> bool {
        self.step.facts.was_unoptimized
    }

    /// The C files that were not profiled, because clang would not build them as the project's compiler does.
    pub fn left_to_own(&self) -> &[String] {
        &self.step.facts.left_to_own
    }

    /// Over what it was built from, and what came of it.
    pub fn key(&self) -> Digest {
        Key::new("built").with(&self.step.key).with(&self.unfinished.digest).digest()
    }

    /// The folder that it was built in.
    pub fn place(&self) -> PathBuf {
        self.step.facts.place.iter().collect()
    }

    /// The folder of gcc's notes files.
    pub fn notes(&self) -> Option<PathBuf> {
        Some(self.step.folder.join("notes")).filter(|folder| folder.exists())
    }
}
