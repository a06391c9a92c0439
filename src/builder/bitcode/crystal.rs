//! Crystal: a main file, or a target of `shard.yml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Language, Linkage, main_file, program_name};
use crate::builder::Site;
use crate::error::{Result, failed, usage};
use crate::process::{Cmd, Log};
use crate::recipe::{Recipe, read_text};
use crate::shim::orders::{Link, Orders, Role};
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
    fn build(&self, compiler: Cmd, site: &Site<'_>, output: &Path) -> Cmd {
        compiler
            .hidden_env([("CRYSTAL_CACHE_DIR", site.path("cache"))])
            .arg("build")
            .args(&self.args)
            .arg("-o")
            .arg(output)
    }
}

impl Language for Crystal {
    const NAME: &str = "crystal";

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

    fn release(&self, compiler: Cmd, site: &Site<'_>, output: &Path) -> Cmd {
        self.build(compiler, site, output).arg("--release")
    }

    /// `--release` would optimize the module, so only its compile-time flag is set. Crystal links
    /// the result too, which shows how.
    fn emit(&self, compiler: Cmd, site: &Site<'_>, module: &Path, log: &Log) -> Result<Linkage> {
        let (links, shim, output) =
            (site.path("emitted"), site.path("shims/emit/cc"), site.path("tmp/module"));
        files::create_folder(&links)?;
        let orders = Orders {
            role: Role::Linker,
            real: vec!["cc".into()],
            root: site.root(),
            links: Some(links.clone()),
            ..Orders::default()
        };
        site.store.install_shim(&shim, &orders)?;
        self.build(compiler, site, &output)
            .args(["-Drelease", "--single-module"])
            .env("CC", shim)
            .logged(log)?;
        let link =
            files::list(&links)?.iter().flat_map(|kept| Link::read(kept)).find(|link| link.output == output);
        let link = link.ok_or_else(|| failed!("Crystal did not link through `CC`"))?;
        // `--emit` would copy this into the source.
        files::rename(&link.folder.join("_main.bc"), module)?;
        [links, site.path("cache")].iter().try_for_each(|folder| files::remove(folder))?;
        let words = link.command[1..].iter().filter(|word| *word != "_main.o").map(files::text_of).collect();
        Ok(Linkage { words, pie: true, freestanding: false })
    }

    fn probe(compiler: Cmd, folder: &Path) -> Result<Cmd> {
        files::write(&folder.join("probe.cr"), "")?;
        let build =
            compiler.hidden_env([("CRYSTAL_CACHE_DIR", folder.join("cache"))]).args(["build", "probe.cr"]);
        Ok(build.args(["--prelude=empty", "--emit", "llvm-ir,llvm-bc"]))
    }
}
