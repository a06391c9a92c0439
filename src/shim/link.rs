//! Linking, through the cache, and keeping each link in a form that can be repeated without LTO.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::arguments::{Action, Arg, Arguments, named_paths};
use super::cache::{self, Call};
use super::caller::{Answer, Caller};
use super::compiler::Compiler;
use super::inputs::{Inputs, Reader, prerequisites};
use super::journal::{Entry, Journal};
use super::machine_code::{self, Member};
use super::relink::{self, Finishing, Link};
use super::setup::Shims;
use super::{evidence, rustc, swap};
use crate::error::{Result, failed};
use crate::process::Need;
use crate::store::{Digest, Key, files};
use crate::toolchain::elf::{self, Binary};
use crate::toolchain::{CompilerFlags, Family};

/// About how much memory LTO takes for each byte of its input.
const LTO_MEMORY: u64 = 25;

/// A link as the build asked for it.
struct Wanted<'a> {
    id: Digest,
    given: &'a Arguments,
    /// Without the output, and with an object in place of each source.
    words: Vec<String>,
    output: String,
    has_lto: bool,
}

impl<'a> Wanted<'a> {
    fn new(shims: &Shims<'_>, caller: &Caller, given: &'a Arguments, objects: &[String]) -> Self {
        let mut objects = objects.iter();
        let each = given.args.iter().flat_map(|arg| match arg {
            Arg::Flag(words) => words.clone(),
            Arg::Input(file) => vec![file.clone()],
            Arg::Source(source) => vec![objects.next().unwrap_or(&source.path).clone()],
        });
        let (words, output) = (each.collect(), given.output.clone().unwrap_or("a.out".into()));
        let id = shims.store.digest(Key::new("link").with(&caller.folder).with(&words).with(&output));
        Self { id, given, words, output, has_lto: false }
    }

    /// With `flags` around the build's own.
    fn arguments(&self, shims: &Shims<'_>, caller: &Caller, flags: &CompilerFlags) -> Vec<String> {
        let has = |wanted: &str| self.words.iter().any(|word| word == wanted);
        let first = if has("-shared") { &flags.shared } else { &flags.program };
        // A link takes its optimization level from the objects, unless it is given one.
        let defaults =
            flags.defaults.iter().filter(|flag| !flag.starts_with("-O")).cloned().collect::<Vec<_>>();
        let mut args = [&flags.always[..], first, &defaults, &self.words].concat();
        if !flags.compile.iter().all(|flag| has(flag)) {
            args.extend(flags.compile.iter().chain(&flags.lto).cloned());
        }
        args.extend(flags.link.iter().cloned());
        // GNU's tools damage the section in which clang lists an object's hot calls, and lld then refuses it.
        let may_be_damaged = shims.plan.rewrites_objects() && has_lld(&args);
        args.extend(may_be_damaged.then(|| "-Wl,--no-call-graph-profile-sort".into()));
        let is_static = args.iter().any(|arg| ["-static", "--static", "-static-pie"].contains(&arg.as_str()));
        if let Some(needed) =
            shims.plan.libraries.get(&caller.folder.join(&self.output)).filter(|_| !is_static)
        {
            // LTO can drop the last use of a library that a plugin counts on. And lld takes what LTO's code
            // asks of gcc's runtime, such as 128-bit division, from the shared one.
            args.extend(needed.iter().map(|library| relink::always_needed(library)));
            let has_runtime = needed.iter().any(|library| files::name_of(library).starts_with("libgcc_s."));
            args.extend((self.has_lto && !has_runtime && has_lld(&args)).then(|| "-static-libgcc".into()));
        }
        args
    }
}

fn has_lld(args: &[String]) -> bool {
    args.iter().rfind(|arg| arg.starts_with("-fuse-ld=")).is_some_and(|linker| linker.ends_with("lld"))
}

/// The link of a C compiler's call, whose sources have become `objects`.
pub(super) fn of_c(
    shims: &Shims<'_>,
    caller: &mut Caller,
    own: &Compiler,
    given: &Arguments,
    objects: &[String],
    journal: &Journal<'_>,
) -> Result<i32> {
    let mut wanted = Wanted::new(shims, caller, given, objects);
    // A tool of the build is the same program in every variant, so the generic build's serves them all.
    if let Some(step) =
        shims.plan.throwaway.get(&wanted.id).and_then(|state| cache::find::<Link>(shims, state))
    {
        return cache::replay(&step, caller).map(|()| 0);
    }
    let Some(c) = shims.c.as_ref().filter(|c| c.takes(own)) else {
        return link(
            shims,
            caller,
            own,
            &wanted,
            &[wanted.words.clone(), shims.plain_flags()].concat(),
            journal,
        );
    };
    wanted.has_lto = !c.flags.lto.is_empty();
    let (other, args) = (swap::stand_in(shims, caller, c)?, wanted.arguments(shims, caller, &c.flags));
    link(shims, caller, other.as_deref().unwrap_or(own), &wanted, &args, journal)
}

/// A link whose objects have been through LTO already.
pub(super) fn of_machine_code(
    shims: &Shims<'_>,
    caller: &mut Caller,
    real: &[String],
    journal: &Journal<'_>,
) -> Result<Answer> {
    let given = Arguments::parse(&caller.args, &caller.folder);
    let driver = shims.compilers.get(real, shims.reader, shims.store)?;
    let Some(driver) = driver.filter(|_| given.action == Action::Link && caller.is_text) else {
        return Ok(Answer::Become(real.into()));
    };
    let mut wanted = Wanted::new(shims, caller, &given, &[]);
    // rustc's arguments name temporary files.
    wanted.id = shims.store.digest(Key::new("link").with(&wanted.output));
    let args = wanted.arguments(shims, caller, &shims.linker);
    link(shims, caller, &driver, &wanted, &args, journal).map(Answer::Exit)
}

fn link(
    shims: &Shims<'_>,
    caller: &mut Caller,
    driver: &Compiler,
    wanted: &Wanted<'_>,
    args: &[String],
    journal: &Journal<'_>,
) -> Result<i32> {
    let (output, to) = (caller.folder.join(&wanted.output), ["-o".into(), wanted.output.clone()]);
    // The objects hold the counts, unless the linker itself applies some.
    let applies_counts =
        args.iter().any(|arg| arg.contains("-pgo-view-raw-counts") && arg.starts_with("-Wl,"));
    let shown = args.iter().filter(|arg| applies_counts || !arg.starts_with("-fprofile-use="));
    let added = (shown.collect::<Vec<_>>(), shims.keeps_links);
    let mut call = Call::new(shims, caller, driver, &[&wanted.words[..], &to].concat(), &added)?;
    let (state, inputs, step) = match call.earlier::<Link>() {
        Some(found) => cache::replay(&found.2, caller).map(|()| found)?,
        None => {
            let search = search(wanted.given, &caller.folder, driver);
            let mut extra = to.to_vec();
            if wanted.has_lto && shims.keeps_links {
                extra.extend(machine_code::flags(shims, caller, driver, &call.path("code"))?);
            }
            let status = run(&call, shims, caller, driver, (wanted, &search), &[args, &extra].concat())?;
            let (applied, errors) = evidence::from_llvm(&call.path("stderr"))?;
            call.printed = [cache::text_of(&call.path("stdout")), errors];
            cache::print(&call.printed, caller);
            if status != 0 || !output.is_file() {
                return Ok(status);
            }
            let (mut outputs, named) = call.written_and_read();
            outputs.insert(output.clone());
            let list = given_list(wanted).map_or(call.path("rule"), |file| caller.folder.join(file));
            let listed = prerequisites(&cache::text_of(&list));
            let is_incomplete = listed.is_empty();
            // LTO's own objects are listed too, and are gone.
            let listed =
                listed.iter().map(|file| caller.folder.join(file)).chain(named_paths(args, &caller.folder));
            let is_input = |file: &PathBuf| {
                file.is_file() && !outputs.contains(file) && !file.starts_with(call.path(""))
            };
            let mut inputs =
                Inputs { files: listed.chain(named).filter(is_input).collect(), is_incomplete, ..search };
            inputs
                .files
                .retain(|file| applies_counts || Some(&**file) != shims.c.as_ref().and_then(|c| c.profile));
            let own = own_inputs(shims, &mut inputs)?;
            let facts = Link {
                state: Digest::default(),
                code: elf::code_digest(&output),
                product: Digest::of_file(&output)?,
                objects: own
                    .iter()
                    .flat_map(|(_, members, _)| members)
                    .map(|own| Digest::of_bytes(&own.bytes))
                    .collect(),
                libraries: needed_files(&output, &inputs.files),
                folder: caller.folder.clone(),
                root: shims.root.clone(),
                driver: driver.cc.cc.clone(),
                args: args.into(),
                path: caller.variable("PATH").unwrap_or_default().into(),
                output: output.clone(),
                further_outputs: outputs.iter().filter(|file| **file != output).cloned().collect(),
                is_repeatable: shims.keeps_links,
                applied,
            };
            let fill = |folder: &Path| match shims.keeps_links {
                true => keep(facts, &own, &call, rustc::bitcode(caller), folder),
                false => Ok(facts),
            };
            let (state, step) = call.keep(&inputs, outputs.clone(), fill)?;
            (state, inputs, step)
        }
    };
    let mut link =
        Link { state, path: caller.variable("PATH").unwrap_or_default().into(), ..step.facts.facts };
    if let Some(edit) = shims.edits.get(&output) {
        let made = link.repeat(edit, &Finishing::of(&output, false), shims.store)?;
        let made = made.map_err(|shortfall| failed!("{shortfall}"))?;
        cache::put(&made, &output)?;
        for (number, file) in link.further_outputs.iter().enumerate() {
            cache::put(&made.with_file_name(number.to_string()), file)?;
        }
        link.code = elf::code_digest(&output);
    }
    journal.add_reads(&inputs.files, shims.reader)?;
    journal.add(&Entry::Linked(wanted.id.clone(), link)).map(|()| 0)
}

/// Where the build itself has the linker list what it reads.
fn given_list<'a>(wanted: &'a Wanted<'_>) -> Option<&'a str> {
    let pieces: Vec<_> = wanted.words.iter().flat_map(|word| word.split([',', '='])).collect();
    pieces
        .iter()
        .skip_while(|piece| **piece != "--dependency-file")
        .find(|piece| !piece.starts_with('-'))
        .copied()
}

fn run(
    call: &Call<'_>,
    shims: &Shims<'_>,
    caller: &mut Caller,
    driver: &Compiler,
    (wanted, search): (&Wanted<'_>, &Inputs),
    args: &[String],
) -> Result<i32> {
    let read = named_paths(&wanted.words, &caller.folder).chain(shims.reader.found(search));
    let size: u64 = read
        .filter(|file| file.starts_with(&shims.root))
        .filter_map(|file| Some(file.metadata().ok()?.len()))
        .sum();
    let need = if wanted.has_lto { Need::Large(size * LTO_MEMORY) } else { Need::Core };
    // rustc holds a share while it links.
    let share = rustc::linker(caller).is_none().then(|| need.wait());
    let threads = share.iter().filter(|_| wanted.has_lto).filter_map(|share| match driver.cc.family {
        Family::Gcc => Some(format!("-flto={}", share.threads)),
        Family::Clang if args.iter().any(|arg| arg.contains("--thinlto-jobs")) => None,
        Family::Clang => Some(format!("-Wl,--thinlto-jobs={}", share.threads)),
    });
    let args: Vec<_> = args.iter().cloned().chain(threads).collect();
    let list = format!("-Wl,--dependency-file={}", call.path("rule").display());
    let listing = given_list(wanted).is_none().then_some(list);
    let status = call.run(caller, &driver.cc.cc, &args.iter().cloned().chain(listing).collect::<Vec<_>>())?;
    // Linkers from before 2020 cannot list what they read. Their links are never taken from the cache.
    match status != 0 && cache::text_of(&call.path("stderr")).contains("--dependency-file") {
        true => call.run(caller, &driver.cc.cc, &args),
        false => Ok(status),
    }
}

/// Where the linker looks for the libraries that `-l` names.
fn search(given: &Arguments, folder: &Path, driver: &Compiler) -> Inputs {
    let spellings = |name: &str| match name.strip_prefix(':') {
        Some(exact) => vec![exact.into()],
        None => vec![format!("lib{name}.so").into(), format!("lib{name}.a").into()],
    };
    let asked = given.values("-L").map(|path| folder.join(path));
    Inputs {
        folders: asked.chain(driver.library_folders.iter().cloned()).collect(),
        names: given.values("-l").flat_map(spellings).collect(),
        ..Inputs::default()
    }
}

/// The files that a link with these `words` names, or could take for a `-l`.
pub fn libraries_named(words: &[String], folder: &Path, driver: &Compiler, reader: &Reader) -> Vec<PathBuf> {
    let found = reader.found(&search(&Arguments::parse(words, folder), folder, driver));
    named_paths(words, folder).filter(|file| file.is_file()).chain(found).collect()
}

/// An input from inside the build's folder, the objects in it, and whether it is an archive.
type OwnInput = (PathBuf, Vec<Member>, bool);

/// The members of thin archives are added to `inputs`.
fn own_inputs(shims: &Shims<'_>, inputs: &mut Inputs) -> Result<Vec<OwnInput>> {
    let inside = inputs.files.iter().filter(|file| file.starts_with(&shims.root));
    let read = |file: &PathBuf| {
        machine_code::members(file).map(|(members, is_archive)| (file.clone(), members, is_archive))
    };
    let own = inside.map(read).collect::<Result<Vec<_>>>()?;
    inputs
        .files
        .extend(own.iter().flat_map(|(_, members, _)| members).filter_map(|member| member.file.clone()));
    Ok(own)
}

/// Among the files that a link `read`, those that its `output` loads, besides libc and the loader.
fn needed_files(output: &Path, read: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let mut needed = Binary::read(output).unwrap_or_default().needed;
    needed.retain(|name| !name.starts_with("libc.") && !name.starts_with("ld-"));
    let shared = read.iter().filter(|file| files::name_of(file).contains(".so"));
    shared
        .filter(|file| Binary::read(file).and_then(|own| own.soname).is_some_and(|name| needed.remove(&name)))
        .cloned()
        .collect()
}

/// Copies a link's inputs to `folder`, with LTO's machine code in place of the objects that it came from.
/// rustc and some Makefiles delete them as soon as the link is done.
fn keep(
    mut link: Link,
    own: &[OwnInput],
    call: &Call<'_>,
    bitcode: Option<PathBuf>,
    folder: &Path,
) -> Result<Link> {
    let code = machine_code::made(&call.path("code"))?;
    let mut replaced = BTreeSet::new();
    for (file, members, is_archive) in own {
        let copy = link.mirrored(file, &folder.join(relink::INPUTS));
        files::create_parent(&copy)?;
        match (!code.is_empty() && members.iter().any(Member::is_for_lto), is_archive) {
            (true, false) => drop(replaced.insert(file)),
            (false, _) if members.iter().all(|member| member.file.is_none()) => {
                files::copy(&files::real_path(file)?, &copy)?
            }
            _ => machine_code::write_native_archive(members, &copy, &call.path("members"))?,
        }
    }
    let mut objects = Vec::new();
    for object in code {
        let place = link.root.join("machine-code").join(files::name_of(&object));
        files::rename(&object, &link.mirrored(&place, &folder.join(relink::INPUTS)))?;
        objects.push(files::text_of(place));
    }
    let is_replaced = |word: &String| replaced.contains(&link.folder.join(word));
    let place = link.args.iter().position(is_replaced).unwrap_or(0);
    let (before, after) = link.args.split_at(place);
    let after = after.iter().filter(|word| !is_replaced(word));
    let args = before
        .iter()
        .chain(&objects)
        .chain(after)
        .filter(|word| !word.starts_with("-fprofile-use="))
        .cloned()
        .collect();
    link.args = args;
    bitcode
        .iter()
        .filter(|file| file.is_file())
        .try_for_each(|file| files::copy(file, &folder.join(relink::BITCODE)))?;
    Ok(link)
}
