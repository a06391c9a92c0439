//! From an emitted module to a program, with LLVM's own tools.

use std::path::{Path, PathBuf};

use super::Linkage;
use crate::builder::{BuildFolder, Edits, Made};
use crate::error::{Result, failed};
use crate::process::{Cmd, Log, Need, cores, spread};
use crate::shim::{self, Seen, Shims, evidence};
use crate::store::{Digest, Key, Step, Store, files};
use crate::toolchain::llvm::{self, Tool};
use crate::toolchain::{
    CCompiler, CompilerFlags, LLVM_EVIDENCE, LLVM_ROOM_FOR_TARGETS, Missing, Package, Phase, Profiler,
    Request, STRAY_COUNTS, Toolchain,
};

/// Code generation is shared out in this many parts whatever the machine, so that its result is the same on all.
const PARTS: usize = 8;

pub(super) struct Route {
    pub opt: Tool,
    llc: Tool,
    split: Tool,
}

impl Route {
    pub fn new(toolchain: &Toolchain) -> Result<Self> {
        let Profiler::Llvm(profdata) = &toolchain.profiler else { return Err(failed!("bitcode needs LLVM")) };
        let find = |name| {
            llvm::find(name, profdata.major, &[profdata.home()], Package::Llvm(profdata.major))?
                .map_err(Missing::into_error)
        };
        Ok(Self { opt: find("opt")?, llc: find("llc")?, split: find("llvm-split")? })
    }

    /// What clang does before it instruments: small functions are inlined first, so that each copy
    /// gets counts of its own and the instrumented program is not all calls.
    fn simplify(&self) -> Cmd {
        // Since LLVM 18, `opt` takes it as an error if one round of this pass was not enough.
        let combine = if self.opt.major >= 18 { "instcombine<no-verify-fixpoint>" } else { "instcombine" };
        let tidy = "sroa,early-cse,simplifycfg";
        let passes = format!(
            "-passes=function({tidy}),globalopt,globaldce,cgscc(inline,function({tidy},{combine})),globaldce"
        );
        self.opt.cmd().arg(passes).arg("-inline-threshold=75")
    }

    /// The arguments of each run of `opt`, and of `llc`.
    fn stages(request: &Request<'_>) -> (Vec<Vec<String>>, Vec<String>) {
        let words = |words: &[&str]| words.iter().map(|word| word.to_string()).collect::<Vec<_>>();
        match &request.phase {
            Phase::Instrument => {
                (vec![words(&["-passes=pgo-instr-gen,instrprof", LLVM_ROOM_FOR_TARGETS])], words(&["-O0"]))
            }
            phase => {
                let cpu: Vec<_> = request.optimize.cpu.iter().map(|cpu| format!("-mcpu={cpu}")).collect();
                // A second run, so that every pass starts out knowing what is hot.
                let optimize = words(&["-passes=pgo-icall-prom,default<O3>"]);
                let optimize = [optimize, cpu.clone(), request.optimize.flags.clone()].concat();
                let generate = [words(&["-O3", "-function-sections"]), cpu].concat();
                let annotate = match phase {
                    Phase::Refine(profile) | Phase::Apply(profile) => {
                        let profile = format!("-pgo-test-profile-file={}", profile.display());
                        Some(words(&["-passes=pgo-instr-use", &profile, LLVM_EVIDENCE]))
                    }
                    _ => None,
                };
                (annotate.into_iter().chain([optimize]).collect(), generate)
            }
        }
    }

    fn link_flags(request: &Request<'_>, pie: bool) -> Vec<String> {
        let optimize = request.optimize;
        let asked = [
            (!(pie && optimize.pie), "-no-pie"),
            (optimize.static_libc, if pie && optimize.pie { "-static-pie" } else { "-static" }),
            (optimize.packed_relocations, "-Wl,-z,pack-relative-relocs"),
        ];
        asked.iter().filter(|(wanted, _)| *wanted).map(|(_, flag)| flag.to_string()).collect()
    }

    pub fn describe(request: &Request<'_>) -> Vec<String> {
        let (passes, generate) = Self::stages(request);
        let line = |tool: &str, args: Vec<String>| Cmd::new(tool).args(args).to_string();
        let link = format!("link as the language does {}", Self::link_flags(request, true).join(" "));
        let first = "emit one module of bitcode and simplify it, once".to_string();
        [first]
            .into_iter()
            .chain(passes.into_iter().map(|args| line("opt", args)))
            .chain([line("llc", generate), link])
            .collect()
    }

    /// `cc` links, in the `source` folder.
    pub fn build(
        &self,
        (request, edits): (&Request<'_>, &Edits),
        emitted: &Step<Linkage>,
        (cc, source): (&CCompiler, &Path),
        folder: BuildFolder<'_>,
        output: &Path,
        log: &Log,
    ) -> Result<Made> {
        let (store, Linkage { words, pie, freestanding }) = (folder.store, &emitted.facts);
        let (passes, generate) = Self::stages(request);
        // Value profiling would call into libc while the program runs.
        let without_libc =
            if *freestanding { &["-runtime-counter-relocation", "-disable-vp"][..] } else { &[] };
        let passes = passes.iter().map(|args| self.opt.cmd().args(args).args(without_libc));
        let (mut module, mut applied) = ((emitted.key.clone(), emitted.folder.clone()), Vec::new());
        for opt in [self.simplify()].into_iter().chain(passes) {
            let step = store.quiet_step(
                Key::new("opt").with(&module.0).with(&self.opt).with(&opt.to_string()),
                |kept| {
                    let (_share, own) = (Need::Core.wait(), store.log("opt")?);
                    opt.clone()
                        .arg(module.1.join("module.bc"))
                        .arg("-o")
                        .arg(kept.join("module.bc"))
                        .logged(&own)?;
                    Ok(evidence::from_llvm(own.path())?.0)
                },
            )?;
            applied.extend(step.facts);
            module = (step.key, step.folder);
        }
        let mut objects = Vec::new();
        for part in self.generate(&module, &generate, *pie && request.optimize.pie, store, log)? {
            objects.push(folder.path("out").join(format!("part{}.o", objects.len())));
            files::copy(&part, &objects[objects.len() - 1])?;
        }

        // clang links the instrumented program only because it knows where its profile runtime is.
        let driver = request.toolchain.c.as_ref().filter(|_| !request.is_final()).unwrap_or(cc);
        let program = match (freestanding, request.is_final()) {
            (true, true) => vec!["-nostdlib".into()],
            (true, false) => vec![lend_libc(&objects, cc, folder, log)?],
            (false, _) => request.hooks(cc.cmd(), &folder.root(), log)?.program,
        };
        let runtime = (!request.is_final()).then(|| format!("-fprofile-generate={STRAY_COUNTS}"));
        let shims = Shims {
            linker: CompilerFlags { program, ..CompilerFlags::default() },
            keeps_links: request.is_final(),
            edits,
            ..folder.shims([("cc".into(), shim::Tool::Linker(driver.cc.clone()))].into())
        };
        let link = Cmd::new(shims.folder().join("cc")).folder(source).args(objects).args(words);
        shims.serve(|| {
            link.args(Self::link_flags(request, *pie)).args(runtime).arg("-o").arg(output).logged(log)
        })?;
        Ok(Made { seen: Seen::read(&shims.journal, store), applied, ..Made::default() })
    }

    /// `module` is the key and the folder of a step that holds one.
    fn generate(
        &self,
        module: &(Digest, PathBuf),
        args: &[String],
        pie: bool,
        store: &Store,
        log: &Log,
    ) -> Result<Vec<PathBuf>> {
        let parts = store.quiet_step(Key::new("split").with(&module.0), |kept| {
            let split = self.split.cmd().arg(format!("-j={PARTS}")).arg(module.1.join("module.bc"));
            split.path_arg("-o=", kept.join("part")).logged(log)
        })?;
        let model = if pie { "-relocation-model=pic" } else { "-relocation-model=static" };
        let llc = self.llc.cmd().args(args).args([model, "-filetype=obj"]);
        spread(PARTS, cores(), |index| {
            let step = store.quiet_step(
                Key::new("llc").with(&parts.key).with(&index).with(&llc.to_string()),
                |kept| {
                    let (_share, part) = (Need::Core.wait(), kept.join("part.bc"));
                    // An unused thread-local becomes a symbol without a type, which GNU ld can take for a mismatch.
                    let tidy = self
                        .opt
                        .cmd()
                        .arg("-passes=strip-dead-prototypes")
                        .arg(parts.folder.join(format!("part{index}")));
                    tidy.arg("-o").arg(&part).logged(log)?;
                    llc.clone().arg(&part).arg("-o").arg(kept.join("part.o")).logged(log)?;
                    files::remove(&part)
                },
            )?;
            Ok(step.folder.join("part.o"))
        })
    }
}

/// Puts libc's entry point in front of the program's own, and gives the object that joins them.
fn lend_libc(objects: &[PathBuf], cc: &CCompiler, folder: BuildFolder<'_>, log: &Log) -> Result<String> {
    let renamed = ["_start", "__init_array_start", "__init_array_end"]
        .map(|name| format!("--redefine-sym={name}=pgoforge{name}"));
    for object in objects {
        Cmd::new("objcopy").args(&renamed).arg(object).logged(log)?;
    }
    files::write(&folder.path("freestanding.c"), include_str!("freestanding.c"))?;
    cc.cmd().args(["-c", "-O1", "freestanding.c"]).folder(folder.root()).logged(log)?;
    Ok(files::text_of(folder.path("freestanding.o")))
}
