//! Cargo projects, built in place with a target folder of pgoforge's own.

mod config;
mod harness;
mod open;
mod state;

use std::collections::BTreeSet;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use cargo_metadata::{Message, Metadata};

pub use harness::Harness;
use open::Product;
pub use open::target_folder;

use super::tools::Tools;
use super::{BuildFolder, Builder, Made, Project, Task, Variant, ship, test_command, variable};
use crate::error::{At, Result, failed};
use crate::process::{Cmd, Log, cores, machine};
use crate::recipe::{Build, CommandLine, CompilerKind, Lto, Optimize};
use crate::shim::{self, ForC, ForRust, Seen, Shims, Tool};
use crate::source::Source;
use crate::store::{Digest, Key, Store, files};
use crate::toolchain::{CCompiler, Phase, Profiler, Request, Rustc, Survey, Swap, Toolchain, rust_clang};

/// Not `rustc`, which PATH would then find in the real one's place.
const RUSTC_SHIM: &str = "pgoforge-rustc";

pub struct Cargo {
    project: Project,
    source: Source,
    build: Build,
    metadata: Metadata,
    products: Vec<Product>,
    rustc: Rustc,
    /// Over what shapes every crate, and Cargo may not notice a change in.
    tools: Digest,
    /// Flags that select the packages and features, and protect the lock file.
    selection: Vec<String>,
    /// The user's own `RUSTC_WRAPPER`, which runs behind the shim.
    wrapper: Option<PathBuf>,
    /// The user's `--cfg` flags, which `--target` would keep from build scripts.
    host_cfgs: Vec<String>,
    /// Why LTO is left as the project has it, if it is.
    own_lto: Option<&'static str>,
    /// Whether a `dylib` is linked on the way, which needs machine code from the libraries below it.
    builds_dylib: bool,
}

impl Cargo {
    fn profile(&self) -> &str {
        self.build.profile.as_deref().unwrap_or("release")
    }

    /// Cargo refuses some flags if they are given twice.
    fn selection_beside<'a>(&'a self, given: &'a [String]) -> impl Iterator<Item = &'a String> {
        self.selection.iter().filter(|flag| !given.contains(flag))
    }

    fn in_target_folder(&self, cmd: Cmd, folder: BuildFolder<'_>) -> Cmd {
        let cmd = folder.command(cmd.arg("--target-dir").arg(folder.path("target")), &self.build);
        cmd.hidden_env([("CARGO_BUILD_BUILD_DIR", folder.path("target"))])
    }

    /// `--target` keeps build scripts and macros apart from the subject, and so uninstrumented.
    fn command(&self, tools: &mut Tools, folder: BuildFolder<'_>) -> Result<Cmd> {
        let cmd = Rustc::cargo(&self.source.root)
            .args(["build", "--profile", self.profile(), "--target", &self.project.target])
            .args(self.selection_beside(&self.build.args))
            .args(self.products.iter().map(Product::flag).collect::<BTreeSet<_>>())
            .args(&self.build.args)
            .arg("--message-format=json-render-diagnostics");
        let mut cmd = self
            .in_target_folder(cmd, folder)
            .hidden_env([("CARGO_CACHE_RUSTC_INFO", "0"), ("CARGO_INCREMENTAL", "0")])
            .env("RUSTC_WRAPPER", folder.path("shims").join(RUSTC_SHIM))
            .first_on_path(&folder.path("shims"));
        tools.0.insert(RUSTC_SHIM.into(), Tool::Rustc(self.wrapper.iter().map(files::text_of).collect()));
        // Cargo knows a container's share of the processors, but not of the memory.
        if cores() < machine().cores && variable(&self.build, "CARGO_BUILD_JOBS").is_none() {
            cmd = cmd.hidden_env([("CARGO_BUILD_JOBS", cores().to_string())]);
        }
        // These are where the `cc` crate looks for its compilers.
        let (triple, spelled) = (&self.project.target, self.project.target.replace(['-', '.'], "_"));
        let names = ["CC", "CXX"].map(|own| {
            [own.into(), format!("TARGET_{own}"), format!("{own}_{triple}"), format!("{own}_{spelled}")]
        });
        for name in names.as_flattened().iter().filter(|_| self.project.has_c) {
            let Some(words) = variable(&self.build, name).and_then(|words| shell_words::split(&words).ok())
            else {
                continue;
            };
            if let Ok(compiler) = CCompiler::probe(&words, None)? {
                cmd = cmd.env(name, tools.add(&compiler.cc).join(" "));
            }
        }
        Ok(cmd)
    }

    fn for_rust(&self, request: Option<&Request<'_>>, folder: BuildFolder<'_>) -> ForRust {
        let workspace = self.metadata.workspace_root.as_std_path();
        let flags =
            request.map(|request| Rustc::flags(request, &folder.root(), workspace, self.own_lto.is_some()));
        let mut flags = flags.unwrap_or_default();
        flags.library.retain(|flag| !(self.builds_dylib && flag.starts_with("-Clinker-plugin-lto")));
        // A panic in a path dependency would name its folder. The generic build's must say the same.
        let outside = self.project.roots.iter().filter(|root| !workspace.starts_with(root));
        flags.defaults.extend(
            outside.map(|root| format!("--remap-path-prefix={}={}", root.display(), files::name_of(root))),
        );
        let names = || self.metadata.packages.iter().map(|package| package.name.to_string());
        let libraries = self.products.iter().filter(|product| product.is_library);
        ForRust {
            flags,
            host_flags: self.host_cfgs.clone(),
            published: libraries.map(|product| product.name.clone()).collect(),
            namesakes: names().filter(|name| names().filter(|other| other == name).count() > 1).collect(),
            out_folders: self.own_folder(folder),
            keeps_bitcode: request
                .is_some_and(|request| request.is_final() && request.optimize.lto == Lto::Fat),
        }
    }

    /// The digests of the user's files that Cargo lists as the sources of `artifact`.
    fn sources_of(&self, artifact: &Path, folder: BuildFolder<'_>) -> Vec<Option<Digest>> {
        let rule = std::fs::read_to_string(artifact.with_extension("d")).unwrap_or_default();
        let files = shim::prerequisites(&rule).into_iter().map(|file| self.source.root.join(file));
        let mut digests: Vec<_> =
            files.map(|file| folder.shared.reader.digest(&file, folder.store)).collect();
        digests.sort();
        digests
    }
}

/// rustc links C as machine code, so it takes no part in LTO.
fn for_c<'a>(request: &'a Request<'a>, folder: BuildFolder<'_>) -> Option<ForC<'a>> {
    let (compiler, optimize) =
        (request.toolchain.c.as_ref()?, Optimize { lto: Lto::Off, ..request.optimize.clone() });
    let flags = compiler.flags(&Request { optimize: &optimize, ..request.clone() }, &folder.root());
    Some(ForC { compiler, swap: request.toolchain.swap, flags, profile: request.profile() })
}

fn messages(cmd: &Cmd, log: &Log) -> Result<Vec<Message>> {
    let stream = Message::parse_stream(BufReader::new(cmd.output(Some(log))?));
    stream.collect::<Result<_, _>>().at("read the output of", "cargo")
}

impl Builder for Cargo {
    fn project(&self) -> &Project {
        &self.project
    }

    fn survey(&self, optimize: &Optimize, _: Option<&[String]>, store: &Store) -> Result<Survey> {
        let profiler = match self.rustc.profiler(store)? {
            Ok(profiler) => profiler,
            Err(missing) => return Ok(Survey { usable: Vec::new(), missing: vec![missing] }),
        };
        let mut plain = Toolchain {
            label: "rustc".into(),
            pin: None,
            swap: Swap::Never,
            c: None,
            versions: Default::default(),
            notes: self
                .own_lto
                .iter()
                .map(|reason| format!("LTO is as the project sets it, because {reason}."))
                .collect(),
            profiler,
        };
        if let Profiler::Llvm(profdata) = &plain.profiler {
            plain.versions.insert("llvm-profdata".into(), profdata.version.clone());
        }
        let mut survey = Survey::default();
        let choice = optimize.compiler.kind;
        if let Some(own) = self.project.cc.as_ref().filter(|_| self.project.has_c) {
            let mut why = "the project's own C compiler was used".to_string();
            if matches!(choice, CompilerKind::Auto | CompilerKind::Clang)
                && self.project.target == self.rustc.host
                && let Profiler::Llvm(profdata) = &plain.profiler
            {
                let optimize = Optimize { lto: Lto::Off, ..optimize.clone() };
                match rust_clang::find(own, profdata, &optimize, store)? {
                    Ok(mut clang) => {
                        clang.label = format!("rustc with {}", clang.label);
                        clang.notes.clone_from(&plain.notes);
                        if choice == CompilerKind::Auto {
                            (clang.swap, clang.pin) = (Swap::WhereSame, Some("auto".into()));
                        }
                        survey.usable.push(clang);
                    }
                    Err(missing) => {
                        why = format!("it needs a clang that matches rustc's LLVM, and {}", missing.problem);
                        survey.missing.push(missing);
                    }
                }
                if choice == CompilerKind::Clang {
                    return Ok(survey);
                }
            }
            plain.pin = Some("own".into());
            plain.notes.push(format!("The project's C code was not profiled: {why}."));
        }
        survey.usable.push(plain);
        Ok(survey)
    }

    fn describe(&self, _: Option<&Request<'_>>, folder: BuildFolder<'_>) -> Result<Vec<String>> {
        Ok(vec![self.command(&mut Tools::on_path(), folder)?.to_string()])
    }

    fn flags(&self, request: &Request<'_>, folder: BuildFolder<'_>) -> Vec<String> {
        let c = for_c(request, folder).map(|c| format!("clang also gets: {}", c.flags.shown()));
        [format!("rustc also gets: {}", self.for_rust(Some(request), folder).flags.shown())]
            .into_iter()
            .chain(c)
            .collect()
    }

    fn build(&self, task: &Task<'_>, folder: BuildFolder<'_>, tree: &Path, log: &Log) -> Result<Made> {
        let (request, rust, mut tools) =
            (task.request, self.for_rust(task.request, folder), Tools::on_path());
        let variant = match request.map(|request| &request.phase) {
            None => "own",
            Some(Phase::Instrument | Phase::Refine(_)) => "instrumented",
            Some(_) if task.edits.is_empty() => "optimized",
            Some(_) => "finished",
        };
        let added = request.map(|request| {
            (request.toolchain, self.flags(request, folder), &task.plan.libraries, task.edits)
        });
        let key =
            Key::new("variant").with(&added).with(&rust.flags).with(&rust.published).with(&rust.namesakes);
        self.bring_back(variant, key, folder, log)?;

        let (cargo, plan) = (self.command(&mut tools, folder)?, task.plan.with_every_object());
        let hooks = request
            .zip(self.project.cc.as_ref())
            .map(|(request, cc)| request.hooks(cc.cmd(), &folder.root(), log));
        let shims = Shims {
            journal: self.journal(folder),
            plan: &plan,
            c: request.and_then(|request| for_c(request, folder)),
            rust: Some(rust),
            linker: hooks.transpose()?.unwrap_or_default(),
            keeps_links: request.is_some_and(Request::is_final),
            edits: task.edits,
            ..folder.shims(tools.0)
        };
        let messages = shims.serve(|| messages(&cargo, log))?;
        let (seen, mut inputs) = (Seen::read(&shims.journal, folder.store), Key::new("crates"));
        for product in &self.products {
            let file = product
                .artifact(&messages)
                .ok_or_else(|| failed!("Cargo did not build `{}`", product.name))?;
            ship(&file, &tree.join(product.place()))?;
            inputs = inputs.with(&self.sources_of(&file, folder));
        }
        let c: BTreeSet<_> = seen.compiled.values().map(|compiled| &compiled.state).collect();
        let inputs = Some(inputs.with(&c).with(&self.tools).digest());
        Ok(Made { programs: self.project.programs.clone(), seen, inputs, ..Made::default() })
    }

    fn test(
        &self,
        command: &CommandLine,
        _: &Task<'_>,
        variant: &Variant,
        folder: BuildFolder<'_>,
        log: &Log,
    ) -> Result<()> {
        if command.is_cargo_test() {
            return self
                .harnesses(command, folder)?
                .iter()
                .try_for_each(|test| test.command(variant)?.logged(log));
        }
        let tests = test_command(command, variant, &self.build, folder).folder(&self.source.root);
        folder.occupy(|| tests.hidden_env([("CARGO_TARGET_DIR", folder.path("tests"))]).logged(log))
    }

    fn harnesses(&self, command: &CommandLine, folder: BuildFolder<'_>) -> Result<Vec<Harness>> {
        harness::build(self, command, folder)
    }
}
