//! Fetching crates, git revisions and archives into the store.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Source;
use crate::error::{At, Result, failed};
use crate::process::{Cmd, Log, redact};
use crate::recipe::Origin;
use crate::store::archive::{SOURCE_LIMIT, unpack};
use crate::store::{Digest, Key, Store, files};

pub(super) const DEADLINE: Duration = Duration::from_secs(1800);

/// Keeps the tree that `get` leaves somewhere in its scratch folder. `get` also gives its version.
pub(super) fn fetched(
    label: String,
    key: Key,
    store: &Store,
    get: impl FnOnce(&Path, &Log) -> Result<(PathBuf, Option<String>)>,
) -> Result<Source> {
    let step = store.step(&format!("fetch {label}"), key, |folder, log| {
        let scratch = folder.join("download");
        files::create_folder(&scratch)?;
        let (tree, version) =
            get(&scratch, log).map_err(|error| error.during(format!("could not fetch {label}")))?;
        stand_alone(&tree)?;
        let root = folder.join("source");
        files::rename(&tree, &root)?;
        files::remove(&scratch)?;
        Ok((super::digest_of(&root)?, version))
    })?;
    let (digest, version) = step.facts;
    Ok(Source { root: step.folder.join("source"), label, fetched: Some(digest), version, commit: None })
}

/// The work folder may lie inside a Cargo workspace, which would claim a fetched package as its own.
fn stand_alone(tree: &Path) -> Result<()> {
    let manifest = tree.join("Cargo.toml");
    let Ok(text) = std::fs::read_to_string(&manifest) else { return Ok(()) };
    match text.parse::<toml::Table>() {
        Ok(table) if !table.contains_key("workspace") => {
            files::remove(&manifest)?;
            files::write(&manifest, text + "\n[workspace]\n")
        }
        _ => Ok(()),
    }
}

pub(super) fn published_crate(spec: &str, store: &Store) -> Result<Source> {
    fetched(spec.into(), Key::new("crate").with(spec), store, |scratch, _| {
        unpack(&crate_file(spec)?, scratch, SOURCE_LIMIT)?;
        let tree = sole_folder(scratch)?;
        // As with `cargo install`, a published crate is built by the toolchain in use.
        files::remove(&tree.join("rust-toolchain.toml"))?;
        files::remove(&tree.join("rust-toolchain"))?;
        Ok((tree, spec.split_once('@').map(|(_, version)| version.into())))
    })
}

/// The archive of the crate `NAME@VERSION` in Cargo's cache, downloaded unless it is there.
pub fn crate_file(spec: &str) -> Result<PathBuf> {
    let (name, version) = spec.split_once('@').unwrap_or((spec, ""));
    cached_crate(name, version).or_else(|_| {
        // Inside a workspace, `cargo info` would answer from the lock file and download nothing.
        let elsewhere = tempfile::tempdir().at("create a folder in", std::env::temp_dir())?;
        Cmd::new("cargo").args(["info", spec]).folder(elsewhere.path()).deadline(DEADLINE).read()?;
        cached_crate(name, version)
    })
}

pub fn cargo_home() -> PathBuf {
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    home.or_else(|| Some(std::env::home_dir()?.join(".cargo"))).unwrap_or(".cargo".into())
}

fn cached_crate(name: &str, version: &str) -> Result<PathBuf> {
    let cache = cargo_home().join("registry/cache");
    let spelled = |text: &str| text.to_lowercase().replace('_', "-");
    let wanted = spelled(&format!("{name}-{version}"));
    let mut registries = files::list(&cache)?;
    // Cargo's default registry comes first, since that is where `cargo info` looked.
    registries.sort_by_key(|registry| !files::name_of(registry).starts_with("index.crates"));
    let crates = registries.iter().flat_map(|registry| files::list(registry).unwrap_or_default());
    let matches = |file: &PathBuf| {
        let name = spelled(&files::name_of(file));
        name.strip_prefix(&wanted).is_some_and(|rest| rest == ".crate" || rest.starts_with('+'))
    };
    crates.into_iter().find(matches).ok_or_else(|| failed!("Cargo did not leave it in {}", cache.display()))
}

pub(super) fn wheel(spec: &str, store: &Store) -> Result<Source> {
    fetched(spec.into(), Key::new("pypi").with(spec), store, |scratch, _| {
        let tree = scratch.join("wheel");
        super::pip_install(spec, &tree).deadline(DEADLINE).read()?;
        Ok((tree, spec.split_once("==").map(|(_, version)| version.into())))
    })
}

pub(super) fn git(url: &str, rev: &str, folder: &Path, store: &Store) -> Result<Source> {
    let git = |place: &Path| {
        Cmd::new("git").folder(place).hidden_env([("GIT_TERMINAL_PROMPT", "0")]).deadline(DEADLINE)
    };
    let shown = redact(url);
    let is_hex = rev.len() >= 7 && rev.chars().all(|digit| digit.is_ascii_hexdigit());
    // A branch or a tag can move, so the key is the commit that it names now.
    let commit = if is_hex {
        rev.to_string()
    } else {
        // A pattern matches the end of a name, so `main` would also find `feature/main`.
        let names = [
            rev.into(),
            format!("refs/tags/{rev}^{{}}"),
            format!("refs/tags/{rev}"),
            format!("refs/heads/{rev}"),
        ];
        let listing = git(folder).args(["ls-remote", url]).args(&names).read()?;
        let commit = names
            .iter()
            .find_map(|name| listing.lines().find_map(|line| line.strip_suffix(&format!("\t{name}"))));
        commit.ok_or_else(|| failed!("{shown} has no branch or tag `{rev}`"))?.into()
    };
    let key = Key::new("git").with(&shown).with(&commit);
    let source = fetched(format!("{shown} at {commit}"), key, store, |scratch, _| {
        let tree = scratch.join("clone");
        git(folder).args(["clone", "--quiet", "--no-checkout", url]).arg(&tree).read()?;
        git(&tree).args(["checkout", "--quiet", "--detach", &commit]).read()?;
        git(&tree).args(["submodule", "--quiet", "update", "--init", "--recursive"]).read()?;
        // The clone's settings hold the URL, with any password in it.
        let settings = files::walk(&tree.join(".git"))?.into_iter().filter(|file| file.ends_with("config"));
        for file in settings.map(|file| tree.join(".git").join(file)) {
            files::write(&file, redact(&String::from_utf8_lossy(&files::read(&file)?)).as_bytes())?;
        }
        Ok((tree, None))
    })?;
    Ok(Source { commit: Some(commit), ..source })
}

pub(super) fn archive(
    place: &str,
    sum: &str,
    folder: &Path,
    origin: &Origin,
    store: &Store,
) -> Result<Source> {
    let name = files::name_of(redact(place).as_ref().as_ref());
    let sum = sum.to_lowercase();
    fetched(name.clone(), Key::new("archive").with(&name).with(&sum), store, |scratch, _| {
        let mut file = folder.join(place);
        if place.contains("://") {
            file = scratch.join(&name);
            let curl =
                Cmd::new("curl").args(["--fail", "--silent", "--show-error", "--location", "--globoff"]);
            curl.arg("--output").arg(&file).arg(place).deadline(DEADLINE).read()?;
        } else if !file.is_file() {
            return Err(origin.at("archive").error(format!("there is no file {}", file.display())));
        }
        let found = Digest::of_file(&file)?;
        if found.to_string() != sum {
            return Err(origin.at("sha256").error(format!("the archive's SHA-256 is {found}, not this")));
        }
        let tree = scratch.join("unpacked");
        unpack(&file, &tree, SOURCE_LIMIT)?;
        Ok((sole_folder(&tree)?, None))
    })
}

/// An archive usually wraps its files in one folder.
fn sole_folder(tree: &Path) -> Result<PathBuf> {
    Ok(match &files::list(tree)?[..] {
        [only] if only.is_dir() && !only.is_symlink() => only.clone(),
        _ => tree.into(),
    })
}
