//! From an emitted module to a program, with LLVM's own tools.

use std::path::{Path, PathBuf};

use super::Linkage;
use crate::builder::Site;
use crate::error::{Result, failed};
use crate::process::{Cmd, Log, cores, spread};
use crate::shim::orders::{Orders, Role};
use crate::store::{Key, Step, files};
use crate::toolchain::llvm::{self, Tool};
use crate::toolchain::{
    CCompiler, LLVM_EVIDENCE, LLVM_ROOM_FOR_TARGETS, Missing, Package, Phase, Profiler, Request, Toolchain,
    stray_counts,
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

    pub fn describe(&self, request: &Request<'_>) -> Vec<String> {
        let (passes, generate) = Self::stages(request);
        let opt = passes.into_iter().map(|args| self.opt.cmd().args(args).to_string());
        let shared = ["emit one module of bitcode, once".to_string(), format!("{}, once", self.simplify())];
        let link = format!("link as the language does {}", Self::link_flags(request, true).join(" "));
        shared.into_iter().chain(opt).chain([self.llc.cmd().args(generate).to_string(), link]).collect()
    }

    /// `cc` links, in the `source` folder.
    pub fn build(
        &self,
        request: &Request<'_>,
        emitted: &Step<Linkage>,
        (cc, source): (&CCompiler, &Path),
        site: &Site<'_>,
        output: &Path,
        log: &Log,
    ) -> Result<()> {
        let key = Key::new("simplify").with(&emitted.key).with(&self.opt).with(&self.simplify().to_string());
        let simplified = site.store.step("simplify the bitcode", key, |folder, log| {
            self.simplify()
                .arg(emitted.folder.join("module.bc"))
                .arg("-o")
                .arg(folder.join("module.bc"))
                .logged(log)
        })?;
        let shim = |name: &str, orders: Orders| {
            let path = site.path("shims").join(name);
            site.store
                .install_shim(&path, &site.direct(orders, request))
                .map(|()| Cmd::new(path).folder(source))
        };
        let opt = shim(
            "opt",
            Orders { role: Role::Opt, real: vec![files::text_of(&self.opt.path)], ..Orders::default() },
        )?;
        let (passes, generate) = Self::stages(request);
        let freestanding = emitted.facts.freestanding;
        // Value profiling would call into libc while the program runs.
        let without_libc =
            if freestanding { &["-runtime-counter-relocation", "-disable-vp"][..] } else { &[] };
        let mut module = simplified.folder.join("module.bc");
        for (index, args) in passes.iter().enumerate() {
            let next = site.path("tmp").join(format!("{index}.bc"));
            opt.clone().args(args).args(without_libc).arg(&module).arg("-o").arg(&next).logged(log)?;
            module = next;
        }
        let pie = emitted.facts.pie && request.optimize.pie;
        let objects = self.generate(&module, &generate, pie, site, log)?;
        files::empty_folder(&site.path("tmp"))?;

        // clang links the instrumented program only because it knows where its profile runtime is.
        let driver = request.toolchain.c.as_ref().filter(|_| !request.is_final()).unwrap_or(cc);
        let program = match (freestanding, request.is_final()) {
            (true, true) => vec!["-nostdlib".into()],
            (true, false) => vec![lend_libc(&objects, cc, site, log)?],
            (false, _) => request.hooks(cc.cmd(), &site.root(), log)?.program,
        };
        let runtime = (!request.is_final())
            .then(|| format!("-fprofile-generate={}", stray_counts(&site.root()).display()));
        let link =
            shim("cc", Orders { role: Role::Linker, real: driver.cc.clone(), program, ..Orders::default() })?;
        let link =
            link.args(objects).args(&emitted.facts.words).args(Self::link_flags(request, emitted.facts.pie));
        link.args(runtime).arg("-o").arg(output).logged(log)
    }

    fn generate(
        &self,
        module: &Path,
        args: &[String],
        pie: bool,
        site: &Site<'_>,
        log: &Log,
    ) -> Result<Vec<PathBuf>> {
        self.split
            .cmd()
            .arg(format!("-j={PARTS}"))
            .arg(module)
            .path_arg("-o=", site.path("tmp/part"))
            .logged(log)?;
        let model = if pie { "-relocation-model=pic" } else { "-relocation-model=static" };
        spread(PARTS, cores(), |index| {
            let object = site.path("out").join(format!("part{index}.o"));
            let part = site.path(&format!("tmp/part{index}"));
            // An unused thread-local becomes a symbol without a type, which GNU ld can take for a mismatch.
            self.opt
                .cmd()
                .arg("-passes=strip-dead-prototypes")
                .arg(&part)
                .arg("-o")
                .arg(&part)
                .logged(log)?;
            let llc = self.llc.cmd().args(args).args([model, "-filetype=obj"]).arg(part);
            llc.arg("-o").arg(&object).logged(log).map(|()| object)
        })
    }
}

/// Puts libc's entry point in front of the program's own, and gives the object that joins them.
fn lend_libc(objects: &[PathBuf], cc: &CCompiler, site: &Site<'_>, log: &Log) -> Result<String> {
    let renamed = ["_start", "__init_array_start", "__init_array_end"]
        .map(|name| format!("--redefine-sym={name}=pgoforge{name}"));
    for object in objects {
        Cmd::new("objcopy").args(&renamed).arg(object).logged(log)?;
    }
    files::write(&site.path("freestanding.c"), include_str!("freestanding.c"))?;
    cc.cmd().args(["-c", "-O1", "freestanding.c"]).folder(site.root()).logged(log)?;
    Ok(files::text_of(site.path("freestanding.o")))
}
