//! Cargo projects, built in place with a target folder of pgoforge's own.

mod build;
mod config;
mod harness;
mod open;
mod product;
mod state;

use std::collections::BTreeSet;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use cargo_metadata::{Message, Metadata};

use super::tools::{Tools, variable};
use super::{BuildFolder, Project};
use crate::error::{At, Result};
use crate::process::{Cmd, Log, cores, machine};
use crate::recipe::{Build, Lto};
use crate::shim::{self, ForRust, Tool};
use crate::source::Source;
use crate::store::{Digest, files};
use crate::toolchain::{CCompiler, Request, Rustc};
use product::Product;

pub use open::target_folder;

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

fn messages(cmd: &Cmd, log: &Log) -> Result<Vec<Message>> {
    let stream = Message::parse_stream(BufReader::new(cmd.output(Some(log))?));
    stream.collect::<Result<_, _>>().at("read the output of", "cargo")
}
