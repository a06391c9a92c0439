//! Crystal: a main file, or a target of `shard.yml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Language, Linkage, main_file, program_name};
use crate::builder::BuildFolder;
use crate::error::{Result, failed, usage};
use crate::process::{Cmd, Log};
use crate::recipe::{Recipe, System, read_text};
use crate::shim::{Seen, Tool};
use crate::store::files;
use crate::toolchain::Package;

pub struct Crystal {
    program: String,
    /// The main file, then the recipe's arguments.
    args: Vec<String>,
}

#[derive(Deserialize)]
struct Shard {
    #[serde(default)]
    targets: BTreeMap<String, Target>,
}

#[derive(Deserialize)]
struct Target {
    main: PathBuf,
}

/// The name and main file of the target that the recipe names, or of the only one.
fn shard_target(recipe: &Recipe, file: &Path) -> Result<Option<(String, PathBuf)>> {
    if recipe.build.main.is_some() || !file.exists() {
        return Ok(None);
    }
    let shard: Shard = serde_saphyr::from_str(&read_text(file)?)
        .map_err(|cause| usage!("could not read {}: {cause}", file.display()))?;
    let names = shard.targets.keys().cloned().collect::<Vec<_>>().join(", ");
    let chosen = match recipe.build.bin.first() {
        Some(name) => shard.targets.get_key_value(name),
        None => shard.targets.first_key_value().filter(|_| shard.targets.len() == 1),
    };
    match chosen {
        None if !shard.targets.is_empty() => {
            Err(usage!("choose one of the targets in shard.yml with --bin: {names}"))
        }
        _ => Ok(chosen.map(|(name, target)| (name.clone(), target.main.clone()))),
    }
}

impl Crystal {
    fn build(&self, compiler: Cmd, folder: BuildFolder<'_>, output: &Path) -> Cmd {
        compiler
            .hidden_env([("CRYSTAL_CACHE_DIR", folder.path("cache"))])
            .arg("build")
            .args(&self.args)
            .arg("-o")
            .arg(output)
    }
}

impl Language for Crystal {
    const SYSTEM: System = System::Crystal;

    fn open(recipe: &Recipe, root: &Path) -> Result<Self> {
        let (program, main) = match shard_target(recipe, &root.join("shard.yml"))? {
            Some(target) => target,
            None => {
                let main = main_file(recipe, root, "cr")?
                    .ok_or_else(|| usage!("name the program's main file with `build.main`"))?;
                (program_name(&recipe.build, Some(&main)), main)
            }
        };
        Ok(Self { program, args: [&[files::text_of(main)], &recipe.build.args[..]].concat() })
    }

    fn program(&self) -> &str {
        &self.program
    }

    fn default_compiler() -> (PathBuf, Package) {
        ("crystal".into(), Package::Debian(vec!["crystal".into()]))
    }

    fn versions(compiler: &Cmd) -> Result<Option<(String, u32)>> {
        let answer = compiler.clone().arg("--version").read()?;
        let major =
            answer.lines().find_map(|line| line.strip_prefix("LLVM: ")?.split('.').next()?.parse().ok());
        Ok(answer.lines().next().map(String::from).zip(major))
    }

    fn release(&self, compiler: Cmd, folder: BuildFolder<'_>, output: &Path) -> Cmd {
        self.build(compiler, folder, output).arg("--release")
    }

    /// `--release` would optimize the module, so only its compile-time flag is set. Crystal links
    /// the result too, which shows how.
    fn emit(&self, compiler: Cmd, folder: BuildFolder<'_>, module: &Path, log: &Log) -> Result<Linkage> {
        let (shims, output) = (
            folder.shims([("cc".into(), Tool::Linker(vec!["cc".into()]))].into()),
            folder.path("tmp/module"),
        );
        let build = self.build(compiler, folder, &output).args(["-Drelease", "--single-module"]);
        shims.serve(|| build.env("CC", shims.folder().join("cc")).logged(log))?;
        let link = Seen::read(&shims.journal, folder.store)
            .linked
            .into_iter()
            .find(|(_, link)| link.output == output);
        let (_, link) = link.ok_or_else(|| failed!("Crystal did not link through `CC`"))?;
        // `--emit` would copy this into the source.
        files::rename(&link.folder.join("_main.bc"), module)?;
        let words = link.args.into_iter().filter(|word| word != "_main.o").collect();
        Ok(Linkage { words, pie: true, freestanding: false })
    }

    fn probe(compiler: Cmd, folder: &Path) -> Result<Cmd> {
        files::write(&folder.join("probe.cr"), "")?;
        let build =
            compiler.hidden_env([("CRYSTAL_CACHE_DIR", folder.join("cache"))]).args(["build", "probe.cr"]);
        Ok(build.args(["--prelude=empty", "--emit", "llvm-ir,llvm-bc"]))
    }
}
