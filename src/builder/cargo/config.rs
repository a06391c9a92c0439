//! Cargo's configuration, as the project's own Cargo sees it.
//!
//! Cargo has no stable command that prints it, and `cargo-config2` does not follow `include`. The
//! rules are those of <https://doc.rust-lang.org/cargo/reference/config.html>.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cargo_config2::{Flags, Walk};
use cargo_metadata::MetadataCommand;
use cargo_metadata::cargo_platform::{Cfg, Platform};
use toml::{Table, Value};

use crate::error::{At, Result, failed, usage};
use crate::process::Cmd;
use crate::store::files;
use crate::toolchain::Rustc;

const LOCK_FILE: [&str; 2] = ["resolver", "lockfile-path"];

pub struct Config {
    /// The folder that Cargo runs in.
    root: PathBuf,
    variables: BTreeMap<String, String>,
    /// Each file's settings. A later one wins.
    layers: Vec<(PathBuf, Table)>,
    /// Every file that Cargo reads, and each optional one that it would read if it were there.
    pub files: Vec<PathBuf>,
    moves_lock_file: bool,
}

/// What applies to the builds for one target.
pub struct TargetConfig {
    pub rustflags: Vec<String>,
    pub linker: Option<PathBuf>,
    pub runner: Option<Vec<String>>,
}

impl Config {
    /// For a Cargo that runs in `root`, with the recipe's variables `env` added to ours.
    pub fn load<'a>(root: &Path, env: impl IntoIterator<Item = (&'a String, &'a String)>) -> Result<Self> {
        let added: Vec<_> = env.into_iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        let inherited = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let variables: BTreeMap<_, _> = inherited.chain(added.clone()).collect();
        let home = variables.get("CARGO_HOME").filter(|home| !home.is_empty()).map(|home| root.join(home));
        let home = home.or_else(|| Some(std::env::home_dir()?.join(".cargo")));
        let mut found: Vec<_> = Walk::with_cargo_home(root, home).collect();
        found.reverse();
        let layers = found.iter().map(|file| Ok((file.clone(), parse(file)?))).collect::<Result<_>>()?;
        let mut config = Self { root: root.into(), variables, layers, files: found, moves_lock_file: false };

        if config.setting(&["include"]).is_some() || config.setting(&LOCK_FILE).is_some() {
            let abilities = Abilities::of(Rustc::cargo(root).secret_env(added))?;
            config.moves_lock_file = abilities.moves_lock_file;
            if abilities.includes {
                for (file, table) in std::mem::take(&mut config.layers) {
                    config.add(file, table, &[])?;
                }
            }
        }
        Ok(config)
    }

    /// Adds the files that `file` includes, from left to right, and then its own settings.
    fn add(&mut self, file: PathBuf, table: Table, including: &[PathBuf]) -> Result<()> {
        let real = files::real_path(&file)?;
        if including.contains(&real) {
            return Err(usage!("Cargo's configuration file {} includes itself", file.display()));
        }
        let including = [including, &[real]].concat();
        for entry in table.get("include").and_then(Value::as_array).into_iter().flatten() {
            let Some(name) = entry.get("path").unwrap_or(entry).as_str() else { continue };
            let included = file.with_file_name("").join(name);
            self.files.push(included.clone());
            if included.exists() || entry.get("optional").and_then(Value::as_bool) != Some(true) {
                let table = parse(&included)?;
                self.add(included, table, &including)?;
            }
        }
        self.layers.push((file, table));
        Ok(())
    }

    pub fn rustc(&self) -> PathBuf {
        self.tool("RUSTC", "rustc").unwrap_or("rustc".into())
    }

    pub fn rustc_wrapper(&self) -> Option<PathBuf> {
        self.tool("RUSTC_WRAPPER", "rustc-wrapper")
    }

    /// The targets of `build.target`, as `--target` takes them.
    pub fn targets(&self, host: &str) -> Vec<String> {
        let key = ["build", "target"];
        let all = match self.variable(&key) {
            Some(one) => vec![one],
            None => self.in_files(&key).into_iter().fold(Vec::new(), joined),
        };
        let names = all.iter().flat_map(|setting| {
            let names = setting.value.as_str().map_or_else(|| setting.words(), |one| vec![one.into()]);
            names.into_iter().map(|name| match &*name {
                "host-tuple" => host.into(),
                _ if name.ends_with(".json") => files::text_of(setting.base.join(name)),
                _ => name,
            })
        });
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn lock_file(&self, workspace: &Path) -> PathBuf {
        let moved = self.setting(&LOCK_FILE).filter(|_| self.moves_lock_file);
        let moved = moved.and_then(|setting| Some(setting.base.join(setting.value.as_str()?)));
        moved.unwrap_or_else(|| workspace.join("Cargo.lock"))
    }

    /// `rustc` is asked which `[target.'cfg(..)']` tables apply.
    pub fn target(&self, target: &str, rustc: &Cmd) -> Result<TargetConfig> {
        let name = target.strip_suffix(".json").map_or(target.into(), |file| files::name_of(file.as_ref()));
        // The flags decide which tables apply, and those hold flags. Cargo goes round twice.
        let first = self.rustflags(&name, &[]);
        let mut tables = self.cfg_tables(target, rustc, &first)?;
        let rustflags = self.rustflags(&name, &tables);
        if rustflags != first {
            tables = self.cfg_tables(target, rustc, &rustflags)?;
        }
        let setting =
            |key| [&name].into_iter().chain(&tables).find_map(|table| self.setting(&["target", table, key]));
        let runner = setting("runner").and_then(|runner| {
            let mut words = runner.words();
            *words.first_mut()? = files::text_of(runner.locate(words.first()?));
            Some(words)
        });
        Ok(TargetConfig { rustflags, linker: setting("linker").and_then(Setting::program), runner })
    }

    fn cfg_tables(&self, target: &str, rustc: &Cmd, rustflags: &[String]) -> Result<Vec<String>> {
        let tables = self.layers.iter().filter_map(|(_, table)| table.get("target")?.as_table());
        let names: BTreeSet<_> = tables.flat_map(Table::keys).filter(|key| key.starts_with("cfg(")).collect();
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let answer = rustc.clone().args(rustflags).args(["--print=cfg", "--target", target]).read()?;
        let cfgs: Vec<Cfg> = answer.lines().flat_map(str::parse).collect();
        let applies = |name: &&String| name.parse::<Platform>().is_ok_and(|cfg| cfg.matches(target, &cfgs));
        Ok(names.into_iter().filter(applies).cloned().collect())
    }

    /// Cargo takes them from the first place that has any, and drops the rest.
    fn rustflags(&self, target: &str, cfg_tables: &[String]) -> Vec<String> {
        if let Some(encoded) = self.variables.get("CARGO_ENCODED_RUSTFLAGS") {
            return Flags::from_encoded(encoded).flags;
        } else if let Some(spaced) = self.variables.get("RUSTFLAGS") {
            return Flags::from_space_separated(spaced).flags;
        }
        let tables = [target].into_iter().chain(cfg_tables.iter().map(String::as_str));
        let own: Vec<_> = tables.flat_map(|table| self.list(&["target", table, "rustflags"])).collect();
        if own.is_empty() { self.list(&["build", "rustflags"]) } else { own }
    }

    /// An empty value turns the tool off.
    fn tool(&self, variable: &str, key: &str) -> Option<PathBuf> {
        let setting = self.named_variable(variable).or_else(|| self.setting(&["build", key]));
        setting?.program().filter(|path| !path.as_os_str().is_empty())
    }

    /// The value that wins.
    fn setting(&self, key: &[&str]) -> Option<Setting> {
        self.variable(key).or_else(|| self.in_files(key).pop())
    }

    /// A variable adds to a list, where it would replace any other value.
    fn list(&self, key: &[&str]) -> Vec<String> {
        let in_files = self.in_files(key).into_iter().fold(Vec::new(), joined);
        in_files.iter().chain(&self.variable(key)).flat_map(Setting::words).collect()
    }

    fn variable(&self, key: &[&str]) -> Option<Setting> {
        self.named_variable(&format!("CARGO_{}", key.join("_").to_uppercase().replace(['-', '.'], "_")))
    }

    fn named_variable(&self, name: &str) -> Option<Setting> {
        Some(Setting { value: self.variables.get(name)?.clone().into(), base: self.root.clone() })
    }

    fn in_files(&self, key: &[&str]) -> Vec<Setting> {
        let in_layer = |(file, table): &(PathBuf, Table)| {
            let value = key[1..].iter().try_fold(table.get(key[0])?, |value, name| value.get(name))?;
            // Also for an included file, and whatever its folder is called.
            Some(Setting { value: value.clone(), base: file.parent()?.parent()?.into() })
        };
        self.layers.iter().filter_map(in_layer).collect()
    }
}

struct Setting {
    value: Value,
    /// The folder that its relative paths start from.
    base: PathBuf,
}

impl Setting {
    fn words(&self) -> Vec<String> {
        match &self.value {
            Value::Array(items) => items.iter().filter_map(Value::as_str).map(String::from).collect(),
            other => other.as_str().unwrap_or_default().split_whitespace().map(String::from).collect(),
        }
    }

    fn program(self) -> Option<PathBuf> {
        Some(self.locate(self.value.as_str()?))
    }

    /// A bare name is left for PATH.
    fn locate(&self, program: &str) -> PathBuf {
        if program.contains('/') { self.base.join(program) } else { program.into() }
    }
}

/// An array adds to those before it, and a string replaces them.
fn joined(mut earlier: Vec<Setting>, next: Setting) -> Vec<Setting> {
    earlier.retain(|_| next.value.is_array());
    earlier.push(next);
    earlier
}

fn parse(file: &Path) -> Result<Table> {
    // The whole error would quote the line, which may hold a token.
    toml::from_slice(&files::read(file)?).map_err(|cause: toml::de::Error| {
        usage!("could not read Cargo's configuration in {}: {}", file.display(), cause.message())
    })
}

/// The settings that older Cargos pass over.
struct Abilities {
    includes: bool,
    moves_lock_file: bool,
}

impl Abilities {
    /// Tries them on an empty package. A version would not tell, since a nightly can turn them on.
    fn of(cargo: Cmd) -> Result<Self> {
        let folder = tempfile::tempdir().at("create a folder in", std::env::temp_dir())?;
        let path = |name: &str| folder.path().join(name);
        let contents = [
            ("Cargo.toml", "[package]\nname = 'probe'\nversion = '0.0.0'\n[workspace]\n"),
            ("src/lib.rs", ""),
            ("config/outer.toml", "include = ['inner.toml']\nresolver.lockfile-path = 'moved/Cargo.lock'\n"),
            ("config/inner.toml", "build.target-dir = 'included'\n"),
        ];
        contents.iter().try_for_each(|(name, text)| files::write(&path(name), text))?;
        let cargo = cargo
            .without_env("CARGO_TARGET_DIR")
            .without_env("CARGO_BUILD_TARGET_DIR")
            .without_env("CARGO_RESOLVER_LOCKFILE_PATH")
            .args(["metadata", "--format-version=1"])
            .path_arg("--manifest-path=", path("Cargo.toml"))
            .path_arg("--config=", path("config/outer.toml"));
        let json = cargo.read().map_err(|error| error.during("Cargo could not read its configuration"))?;
        let metadata = MetadataCommand::parse(json)
            .map_err(|cause| failed!("could not read the output of `{cargo}`: {cause}"))?;
        Ok(Self {
            includes: metadata.target_directory.ends_with("included"),
            moves_lock_file: path("moved/Cargo.lock").exists(),
        })
    }
}
