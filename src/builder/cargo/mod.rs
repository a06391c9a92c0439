//! Cargo projects, built in place with a target folder of pgoforge's own.

mod config;
mod harness;
mod open;
mod reads;

use std::collections::BTreeSet;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use cargo_metadata::{Message, Metadata};

pub use harness::Harness;
use open::Product;
pub use open::target_folder;

use super::{Builder, Made, Project, Site, in_build};
use crate::error::{At, Result, failed};
use crate::process::{Cmd, Log, cores, machine};
use crate::recipe::{Build, CommandLine, CompilerKind, Lto, Optimize};
use crate::shim::orders::{Orders, Role};
use crate::store::{Key, Store, files};
use crate::toolchain::{Profiler, Request, Rustc, Survey, Toolchain, rust_clang};

pub struct Cargo {
    project: Project,
    root: PathBuf,
    build: Build,
    optimize: Optimize,
    metadata: Metadata,
    products: Vec<Product>,
    rustc: Rustc,
    /// Flags that select the packages and features, and protect the lock file.
    selection: Vec<String>,
    /// The user's own `RUSTC_WRAPPER`, which runs behind the shim.
    wrapper: Option<PathBuf>,
    linker: PathBuf,
    /// The user's `--cfg` flags, which `--target` would keep from build scripts.
    host_cfgs: Vec<String>,
    /// Why LTO is left as the project has it, if it is.
    own_lto: Option<&'static str>,
    /// Whether a `dylib` is linked on the way, which needs machine code from the libraries below it.
    builds_dylib: bool,
    has_c: bool,
}

impl Cargo {
    fn profile(&self) -> &str {
        self.build.profile.as_deref().unwrap_or("release")
    }

    /// Cargo refuses some flags if they are given twice.
    fn selection_beside<'a>(&'a self, given: &'a [String]) -> impl Iterator<Item = &'a String> {
        self.selection.iter().filter(|flag| !given.contains(flag))
    }

    /// `--target` keeps build scripts and macros apart from the subject, and so uninstrumented.
    fn command(&self, request: Option<&Request<'_>>, site: &Site<'_>) -> Cmd {
        let mut cmd = Rustc::cargo(&self.root)
            .args(["build", "--profile", self.profile(), "--target", &self.project.target])
            .args(self.selection_beside(&self.build.args))
            .args(self.products.iter().map(Product::flag).collect::<BTreeSet<_>>())
            .args(&self.build.args)
            .args(["--message-format=json-render-diagnostics", "--target-dir"])
            .arg(site.path("target"));
        cmd = in_build(cmd, &self.build, site)
            .hidden_env([("CARGO_BUILD_BUILD_DIR", site.path("target"))])
            .hidden_env([("CARGO_CACHE_RUSTC_INFO", "0"), ("CARGO_INCREMENTAL", "0")])
            .env("RUSTC_WRAPPER", site.path("shims/rustc"));
        // Cargo knows a container's share of the processors, but not of the memory.
        if cores() < machine().cores && super::variable(&self.build, "CARGO_BUILD_JOBS").is_none() {
            cmd = cmd.hidden_env([("CARGO_BUILD_JOBS", cores().to_string())]);
        }
        if request.is_some_and(|request| request.toolchain.c.is_some()) {
            // The `cc` crate splits these at spaces, so the shims are found through PATH.
            let triple = self.project.target.replace(['-', '.'], "_");
            cmd = cmd.env(format!("CC_{triple}"), C_SHIMS[0]).env(format!("CXX_{triple}"), C_SHIMS[1]);
            cmd = cmd.first_on_path(&site.path("shims/c"));
        }
        cmd
    }

    fn rustc_orders(&self, request: Option<&Request<'_>>, site: &Site<'_>) -> Orders {
        let flags = request.map(|request| {
            let workspace = self.metadata.workspace_root.as_std_path();
            let mut orders = Rustc::orders(request, &site.root(), workspace, self.own_lto.is_some());
            orders.library.retain(|flag| !(self.builds_dylib && flag.starts_with("-Clinker-plugin-lto")));
            site.direct(orders, request)
        });
        let names = || self.metadata.packages.iter().map(|package| package.name.to_string());
        let libraries = self.products.iter().filter(|product| product.is_library);
        let mut flags = flags.unwrap_or_default();
        // A panic in a path dependency would name its folder. The generic build's must say the same.
        let outside = self.project.roots.iter().filter(|root| **root != self.metadata.workspace_root);
        let outside = outside.filter(|root| !self.metadata.workspace_root.starts_with(root));
        flags.defaults.extend(
            outside.map(|root| format!("--remap-path-prefix={}={}", root.display(), files::name_of(root))),
        );
        Orders {
            role: Role::Rustc,
            real: self.wrapper.iter().map(files::text_of).collect(),
            host: self.host_cfgs.clone(),
            published: libraries.map(|product| product.name.clone()).collect(),
            namesakes: names().filter(|name| names().filter(|other| other == name).count() > 1).collect(),
            ..flags
        }
    }

    fn install_shims(&self, request: Option<&Request<'_>>, site: &Site<'_>, log: &Log) -> Result<()> {
        let mut orders = self.rustc_orders(request, site);
        if let Some(request) = request {
            let hooks = self.project.cc.as_ref().map(|cc| request.hooks(cc.cmd(), &site.root(), log));
            let (real, hooks) = (vec![files::text_of(&self.linker)], hooks.transpose()?.unwrap_or_default());
            // rustc infers a linker's kind from its name.
            let shim = site.path("shims/linker").join(files::name_of(&self.linker));
            site.store
                .install_shim(&shim, &site.direct(Orders { role: Role::Linker, real, ..hooks }, request))?;
            orders.linker = Some(shim);
            if let Some(clang) = &request.toolchain.c {
                // rustc links C as machine code, so it takes no part in LTO.
                let optimize = Optimize { lto: Lto::Off, ..self.optimize.clone() };
                let flags = clang.orders(&Request { optimize: &optimize, ..request.clone() }, &site.root());
                let out_dirs = Some(site.path("target").join(&self.project.target));
                let flags = Orders { links: None, out_dirs, ..site.direct(flags, request) };
                for (name, real) in C_SHIMS.into_iter().zip([&clang.cc, &clang.cxx]) {
                    site.store.install_shim(
                        &site.path("shims/c").join(name),
                        &Orders { real: real.clone(), ..flags.clone() },
                    )?;
                }
            }
        }
        site.store.install_shim(&site.path("shims/rustc"), &orders)
    }

    /// Cargo's folder for build scripts and macros, which is handed from one variant to the next.
    fn host_folder(&self, site: &Site<'_>) -> PathBuf {
        site.path("target").join(match self.profile() {
            "dev" | "test" => "debug",
            "bench" => "release",
            other => other,
        })
    }
}

const C_SHIMS: [&str; 2] = ["pgoforge-clang", "pgoforge-clang++"];

fn messages(cmd: &Cmd, log: &Log) -> Result<Vec<Message>> {
    let stream = Message::parse_stream(BufReader::new(cmd.output(Some(log))?));
    stream.collect::<Result<_, _>>().at("read the output of", "cargo")
}

impl Builder for Cargo {
    fn project(&self) -> &Project {
        &self.project
    }

    fn survey(&self, store: &Store) -> Result<Survey> {
        let profiler = match self.rustc.profiler(store)? {
            Ok(profiler) => profiler,
            Err(missing) => return Ok(Survey { usable: Vec::new(), missing: vec![missing] }),
        };
        let mut plain = Toolchain {
            label: "rustc".into(),
            pin: None,
            is_on_trial: false,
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
        let choice = self.optimize.compiler.kind;
        if let Some(own) = self.project.cc.as_ref().filter(|_| self.has_c) {
            let mut why = "the project's own C compiler was used".to_string();
            if matches!(choice, CompilerKind::Auto | CompilerKind::Clang)
                && self.project.target == self.rustc.host
                && let Profiler::Llvm(profdata) = &plain.profiler
            {
                let optimize = Optimize { lto: Lto::Off, ..self.optimize.clone() };
                match rust_clang::find(own, profdata, &optimize, store)? {
                    Ok(mut clang) => {
                        clang.label = format!("rustc with {}", clang.label);
                        clang.notes.clone_from(&plain.notes);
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

    fn describe(&self, request: Option<&Request<'_>>, site: &Site<'_>) -> Result<Vec<String>> {
        let Orders { defaults, compile, link, .. } = self.rustc_orders(request, site);
        let added = request
            .map(|_| format!("rustc also gets: {}", shell_words::join([defaults, compile, link].concat())));
        Ok([self.command(request, site).to_string()].into_iter().chain(added).collect())
    }

    fn build(&self, request: Option<&Request<'_>>, site: &Site<'_>, tree: &Path, log: &Log) -> Result<Made> {
        self.install_shims(request, site, log)?;
        // While a build runs, the host crates are not in the store; so a broken build leaves none.
        let key = Key::new("host").with(&self.project.settings).with(&site.snapshot.identity).digest();
        let shelves = site.store.path(&format!("{}-host", site.name));
        let shelf = shelves.join(key.short());
        if shelf.exists() {
            files::rename(&shelf, &self.host_folder(site))?;
        }
        files::remove(&shelves)?;
        let messages = messages(&self.command(request, site), log)?;

        let mut programs = Vec::new();
        let mut artifacts = Vec::new();
        for product in &self.products {
            let file = product
                .artifact(&messages)
                .ok_or_else(|| failed!("Cargo did not build `{}`", product.name))?;
            files::copy(&file, &tree.join(product.place()))?;
            programs.push(product.place());
            artifacts.push(file);
        }
        let reads = reads::collect(self, &artifacts, &messages, site)?;
        files::rename(&self.host_folder(site), &shelf)?;
        Ok(Made { programs, reads: Some(reads) })
    }

    fn suite_folder(&self, _: &Site<'_>) -> PathBuf {
        self.root.clone()
    }

    fn harnesses(&self, command: &CommandLine, site: &Site<'_>) -> Result<Vec<Harness>> {
        harness::build(self, command, site)
    }
}
