//! Compiling each source of a call on its own, through the cache.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::arguments::{Action, Arguments, Language, Source};
use super::cache::{self, Call};
use super::caller::Caller;
use super::compiler::Compiler;
use super::inputs::{Inputs, prerequisites};
use super::journal::{Compiled, Entry, Journal};
use super::plan::Treatment;
use super::setup::{ForC, Shims};
use super::{evidence, swap};
use crate::error::Result;
use crate::process::Need;
use crate::store::{Digest, Key, files};
use crate::toolchain::{CCompiler, Family, Swap};

/// Within a call's step: gcc's notes file.
const NOTES: &str = "notes.gcno";

#[derive(Clone, Default, Deserialize, Serialize)]
struct Facts {
    /// The Makefile rule that lists what it read.
    rule: String,
    applied: Vec<String>,
    was_left: bool,
}

/// One source file, and what the build asks of it.
struct Unit<'a> {
    source: &'a Source,
    /// Without those that ask for a Makefile rule.
    flags: Vec<String>,
    output: String,
    /// Where the build wants that rule.
    rule: Option<String>,
    /// The name that gcc would give its further files, if `output` is one of pgoforge's own making.
    stem: Option<String>,
}

/// Gives each source's object, or else the status of the first that failed.
pub(super) fn sources(
    shims: &Shims<'_>,
    caller: &mut Caller,
    own: &Compiler,
    given: &Arguments,
    journal: &Journal<'_>,
) -> Result<Result<Vec<String>, i32>> {
    let mut objects = Vec::new();
    for (index, source) in given.sources().enumerate() {
        let unit = Unit::new(shims, caller, given, index, source)?;
        match unit.compile(shims, caller, own, given, journal)? {
            0 => objects.push(unit.output),
            status => return Ok(Err(status)),
        }
    }
    Ok(Ok(objects))
}

fn stem_of(path: &str) -> String {
    files::text_of(Path::new(path).file_stem().unwrap_or_default())
}

impl<'a> Unit<'a> {
    fn new(
        shims: &Shims<'_>,
        caller: &Caller,
        given: &Arguments,
        index: usize,
        source: &'a Source,
    ) -> Result<Self> {
        let (name, is_linked) = (stem_of(&source.path), given.action == Action::Link);
        let product = given.output.clone().unwrap_or(match source.language {
            _ if is_linked => "a".into(),
            Language::Header => format!("{}.gch", source.path),
            _ => format!("{name}.o"),
        });
        let (mut flags, mut rule, mut wants_rule) = (Vec::new(), None, false);
        for flag in given.flags() {
            let for_preprocessor =
                ["-Wp,-MD,", "-Wp,-MMD,"].iter().find_map(|start| flag[0].strip_prefix(start));
            if ["-MD", "-MMD"].contains(&&*flag[0]) {
                wants_rule = true;
            } else if let Some(file) = for_preprocessor.or(flag[0].strip_prefix("-MF")) {
                (wants_rule, rule) = (true, Some(flag.get(1).map_or(file, String::as_str).to_string()));
            } else if !["-l", "-L", "-Wl,", "-Xlinker"].iter().any(|start| flag[0].starts_with(start)) {
                flags.extend_from_slice(flag);
            }
        }
        let rule =
            wants_rule.then(|| rule.unwrap_or(files::text_of(Path::new(&product).with_extension("d"))));
        if !is_linked {
            return Ok(Self { source, flags, output: product, rule, stem: None });
        }
        if given.values("-MT").chain(given.values("-MQ")).next().is_none() && wants_rule {
            flags.extend(["-MQ".into(), product.clone()]);
        }
        let place = shims.store.digest(Key::new("object").with(&caller.folder).with(&product).with(&index));
        let output = shims.root.join("objects").join(place.short()).join(format!("{name}.o"));
        files::create_parent(&output)?;
        let is_namesake = given.sources().count() == 1 && files::name_of(product.as_ref()) == name;
        let stem = if is_namesake { product } else { format!("{product}-{name}") };
        Ok(Self { source, flags, output: files::text_of(output), rule, stem: Some(stem) })
    }

    /// All of the call but its output.
    fn words(&self) -> Vec<String> {
        let named = self.source.named.iter().flat_map(|language| ["-x".into(), language.clone()]);
        self.flags.iter().cloned().chain(named).chain([self.source.path.clone()]).collect()
    }

    fn compile(
        &self,
        shims: &Shims<'_>,
        caller: &mut Caller,
        own: &Compiler,
        given: &Arguments,
        journal: &Journal<'_>,
    ) -> Result<i32> {
        let words = [self.words(), vec!["-c".into(), "-o".into(), self.output.clone()]].concat();
        let id = shims.store.digest(Key::new("compile").with(&caller.folder).with(&words));
        let treatment = match self.source.language {
            Language::Assembly | Language::Other => Treatment::Plain,
            // It has to fit the flags of the files that include it.
            Language::Header => Treatment::Whole,
            _ => shims.plan.compiles.get(&id).copied().unwrap_or(if shims.plan.knows_all {
                Treatment::Plain
            } else {
                Treatment::Whole
            }),
        };
        let profiled = shims.c.as_ref().filter(|c| treatment != Treatment::Plain && c.takes(own));
        let other = profiled.map(|c| swap::stand_in(shims, caller, c)).transpose()?.flatten();
        let compiler = other.as_deref().unwrap_or(own);
        let plain = [words.clone(), shims.plain_flags()].concat();
        let args = |lto| profiled.map_or(plain.clone(), |c| self.profiled(shims, caller, c, &words, lto));
        let marks = shims.reader.marks(&caller.folder.join(&self.source.path));
        let args = args(treatment == Treatment::Whole && !marks.assembles_files && !marks.versions_symbols);
        let counts = profiled.map(|c| self.counts(shims, c)).transpose()?;
        // gcc's counts go into the key one object at a time, so the profile's own name stays out of it.
        let shown: Vec<_> =
            args.iter().filter(|arg| !arg.starts_with("-fprofile-use=") || words.contains(arg)).collect();
        let swapped = profiled.filter(|_| other.is_some()).map(|c| (c.swap, &own.identity));
        let mut call = Call::new(shims, caller, compiler, &words, &(shown, counts, swapped))?;

        // clang refuses a precompiled header whose sources have other times than they had.
        let is_reusable = self.source.language != Language::Header || compiler.cc.family == Family::Gcc;
        let (state, inputs, step) = match call.earlier::<Facts>().filter(|_| is_reusable) {
            Some(found) => cache::replay(&found.2, caller).map(|()| found)?,
            None => {
                let _share = Need::Core.wait();
                let on_trial = profiled.filter(|c| c.swap == Swap::WhereSame && other.is_some());
                let is_same = |c| swap::reads_alike(&call, caller, (own, compiler), c, &self.words());
                let mut was_left = !on_trial.map_or(Ok(true), is_same)?;
                let mut status =
                    if was_left { 1 } else { self.run(&call, caller, compiler, profiled, &args)? };
                if status != 0 && on_trial.is_some() {
                    (was_left, status) = (true, self.run(&call, caller, own, None, &plain)?);
                }
                let (mut applied, errors) = evidence::from_llvm(&call.path("stderr"))?;
                call.printed = [cache::text_of(&call.path("stdout")), errors];
                cache::print(&call.printed, caller);
                if status != 0 || !caller.folder.join(&self.output).is_file() {
                    return Ok(status);
                } else if call.path("dump").exists() {
                    applied = evidence::from_gcc(&call.path("dump"))?;
                }
                let facts = Facts { rule: cache::text_of(&call.path("rule")), applied, was_left };
                let (mut outputs, named) = call.written_and_read();
                let inputs = self.inputs(shims, caller, compiler, given, &facts.rule, named);
                outputs.insert(caller.folder.join(&self.output));
                let notes = Some(call.path(NOTES)).filter(|notes| notes.exists());
                let fill =
                    |folder: &Path| notes.iter().try_for_each(|own| files::copy(own, &folder.join(NOTES)));
                let (state, step) = call.keep(&inputs, outputs, |folder| fill(folder).map(|()| facts))?;
                (state, inputs, step)
            }
        };
        let object = step.copy_of(&caller.folder.join(&self.output));
        let Facts { rule, applied, was_left } = step.facts.facts;
        if let Some(file) = self.rule.as_ref().filter(|_| !rule.is_empty()) {
            files::write(&caller.folder.join(file), rule)?;
        }
        journal.add_reads(&inputs.files, shims.reader)?;
        let compiled = Compiled {
            source: self.source.path.clone(),
            compiler: own.cc.cc.clone(),
            state,
            object: Digest::of_file(&caller.folder.join(&self.output))?,
            applied,
            notes: Some(step.folder.join(NOTES)).filter(|notes| notes.exists()),
            instrumented: profiled
                .filter(|c| c.flags.instruments)
                .and_then(|_| self.places(shims, caller, object?)),
            was_unoptimized: profiled.is_some() && !self.flags.iter().any(|flag| flag.starts_with("-O")),
            was_left,
        };
        journal.add(&Entry::Compiled(id, compiled)).map(|()| 0)
    }

    /// The arguments of a compilation that is instrumented, or takes the profile.
    fn profiled(
        &self,
        shims: &Shims<'_>,
        caller: &Caller,
        c: &ForC<'_>,
        words: &[String],
        lto: bool,
    ) -> Vec<String> {
        let (flags, is_gcc) = (&c.flags, c.compiler.family == Family::Gcc);
        // gcc knows counts by the paths that it was given, so a path within the build is made relative. A
        // profile then applies in a build at any other place.
        let up = caller.folder.strip_prefix(&shims.root).ok().filter(|_| is_gcc);
        let up = up.map(|inside| "../".repeat(inside.components().count()));
        let relative = |word: &String| {
            let (flag, path) = word.split_at(if word.starts_with("-I") { 2 } else { 0 });
            let inside = up.as_ref().zip(Path::new(path).strip_prefix(&shims.root).ok());
            inside.map_or(word.clone(), |(up, path)| format!("{flag}{up}{}", path.display()))
        };
        let is_c = self.source.language == Language::C && !caller.name.contains("++");
        let mut args =
            [&flags.always[..], &flags.defaults, if is_c { &flags.c_defaults } else { &[] }].concat();
        args.extend(words.iter().map(relative));
        // A build script may have passed `{cflags}` itself, and LLVM 14 refuses a repeated option.
        if !flags.compile.iter().all(|flag| words.contains(flag)) {
            args.extend(flags.compile.iter().chain(flags.lto.iter().filter(|_| lto)).cloned());
        }
        // `__FILE__` stays as it is in a build that spells its paths in full.
        args.extend(up.iter().map(|up| format!("-ffile-prefix-map={up}source/=")));
        if is_gcc {
            // Otherwise gcc takes its seed from the clock, and no two objects are the same.
            args.push(format!(
                "-frandom-seed={}",
                shims.store.digest(Key::new("seed").with(&self.output)).short()
            ));
            let names = self
                .stem
                .iter()
                .flat_map(|stem| ["-dumpdir".into(), String::new(), "-dumpbase".into(), relative(stem)]);
            args.extend(names);
        }
        args
    }

    /// Its path within the source, and that of its kept `object` within the store.
    fn places(&self, shims: &Shims<'_>, caller: &Caller, object: PathBuf) -> Option<(PathBuf, PathBuf)> {
        let source = caller.folder.join(&self.source.path).canonicalize().ok()?;
        let roots = [shims.root.join("source"), shims.root.clone()];
        let within = roots.iter().find_map(|root| source.strip_prefix(root).ok()).unwrap_or(&source);
        Some((within.into(), object.strip_prefix(shims.store.path("")).ok()?.into()))
    }

    /// A digest of the counts that it could take.
    fn counts(&self, shims: &Shims<'_>, c: &ForC<'_>) -> Result<Vec<Option<Digest>>> {
        let Some(profile) = c.profile else { return Ok(Vec::new()) };
        let stem = self.stem.as_ref().map_or(stem_of(&self.output), |stem| files::name_of(stem.as_ref()));
        let mut own =
            if profile.is_dir() { shims.reader.files_under(profile)?.to_vec() } else { vec![profile.into()] };
        own.retain(|file| file == profile || files::name_of(file).ends_with(&format!("{stem}.gcda")));
        Ok(own.iter().map(|file| shims.reader.digest(file, shims.store)).collect())
    }

    fn run(
        &self,
        call: &Call<'_>,
        caller: &mut Caller,
        compiler: &Compiler,
        profiled: Option<&ForC<'_>>,
        args: &[String],
    ) -> Result<i32> {
        let file = |flag: &str, name: &str| format!("{flag}{}", call.path(name).display());
        let mut args = [args, &["-MD".into(), file("-MF", "rule")]].concat();
        if compiler.cc.family == Family::Gcc {
            args.push("-fpch-deps".into());
            match profiled.filter(|_| self.source.language != Language::Header) {
                Some(c) if c.profile.is_some() => args.push(file("-fdump-ipa-profile=", "dump")),
                // The notes hold the functions' names, which the counts do not.
                Some(c) if c.flags.instruments => {
                    args.extend(["-ftest-coverage".into(), file("-fprofile-note=", NOTES)])
                }
                _ => {}
            }
        } else {
            args.push("-Qunused-arguments".into());
        }
        call.run(caller, &compiler.cc.cc, &args)
    }

    fn inputs(
        &self,
        shims: &Shims<'_>,
        caller: &Caller,
        compiler: &Compiler,
        given: &Arguments,
        rule: &str,
        named: BTreeSet<PathBuf>,
    ) -> Inputs {
        let here = |path: &str| caller.folder.join(path).components().collect::<PathBuf>();
        let read: BTreeSet<_> =
            prerequisites(rule).iter().chain([&self.source.path]).map(|path| here(path)).collect();
        let asked =
            ["-I", "-iquote", "-isystem", "-idirafter"].into_iter().flat_map(|option| given.values(option));
        let inherited = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].map(|name| caller.variable(name));
        let inherited = inherited.into_iter().flatten().flat_map(|list| list.split(':'));
        let mut folders: BTreeSet<_> = asked.chain(inherited).map(here).collect();
        let is_system = |file: &&PathBuf| compiler.include_folders.iter().any(|own| file.starts_with(own));
        // A name in quotes is looked for beside the file that has it.
        folders.extend(
            read.iter().filter(|file| !is_system(file)).filter_map(|file| file.parent().map(PathBuf::from)),
        );
        folders.extend(compiler.include_folders.iter().cloned());
        let mut inputs =
            Inputs { is_incomplete: self.source.language == Language::Other, ..Inputs::default() };
        for file in &read {
            let above = file.ancestors().filter(|folder| folders.contains(*folder));
            inputs.names.extend(above.flat_map(|folder| file.strip_prefix(folder)).map(PathBuf::from));
            let marks = shims.reader.marks(file);
            inputs.names.extend(marks.sought.iter().cloned());
            inputs.uses_time |= marks.uses_time;
            inputs.is_incomplete |= marks.assembles_files;
        }
        Inputs { files: &read | &named, folders, ..inputs }
    }
}

impl ForC<'_> {
    /// Whether a call of `own` is for the subject, and not for another processor or a tool of the build.
    pub(super) fn takes(&self, own: &Compiler) -> bool {
        own.is_like(self.compiler) || self.swap != Swap::Never && same_processor(&own.cc, self.compiler)
    }
}

fn same_processor(one: &CCompiler, other: &CCompiler) -> bool {
    one.target.split('-').next() == other.target.split('-').next()
}

impl Shims<'_> {
    /// For a call that is not profiled. Static libraries are shipped from such calls, so they too keep the
    /// build's path to themselves.
    pub(super) fn plain_flags(&self) -> Vec<String> {
        self.c.iter().flat_map(|c| c.flags.probes.clone()).chain(CCompiler::path_maps(&self.root)).collect()
    }
}
