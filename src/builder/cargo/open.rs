//! Reading a Cargo project: its packages, its configuration, and what it is to ship.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cargo_metadata::{CrateType, Metadata, MetadataCommand, PackageId};

use super::Cargo;
use super::config::{Config, TargetConfig};
use super::product::{Product, choose_products};
use crate::builder::tools::variable;
use crate::builder::{Builder, Project};
use crate::error::{Result, failed, usage};
use crate::process::Cmd;
use crate::recipe::{Recipe, System};
use crate::shim;
use crate::source::Source;
use crate::store::{Digest, Key, Store, files};
use crate::toolchain::{CCompiler, Rustc};

fn metadata(cargo: Cmd) -> Result<Metadata> {
    let json = cargo.read().map_err(|error| error.during("Cargo could not read the project"))?;
    MetadataCommand::parse(json).map_err(|cause| failed!("could not read the output of `{cargo}`: {cause}"))
}

fn workspace(root: &Path) -> Result<Metadata> {
    metadata(Rustc::cargo(root).args(["metadata", "--format-version=1", "--no-deps"]))
}

/// The project's own target folder.
pub fn target_folder(root: &Path) -> Result<PathBuf> {
    Ok(workspace(root)?.target_directory.into())
}

impl Cargo {
    pub fn open(recipe: &Recipe, source: &Source, store: &Store) -> Result<Box<dyn Builder>> {
        let (build, root) = (&recipe.build, &source.root);
        let config = Config::load(root, &build.env)?;
        let rustc = Rustc::probe(Cmd::new(config.rustc()).hidden_env(&build.env), root)?;
        let configured = build.target.clone().map_or_else(|| config.targets(&rustc.host), |one| vec![one]);
        let target = match &configured[..] {
            [] => rustc.host.clone(),
            [one] => one.clone(),
            _ => return Err(usage!("Cargo is set to build several targets; choose one with `build.target`")),
        };
        let TargetConfig { rustflags, linker, runner } = config.target(&target, &rustc.cmd)?;
        let codegen = |name: &str| {
            rustflags.iter().rev().find_map(|flag| flag.trim_start_matches("-C").strip_prefix(name))
        };
        if let Some(flag) = ["profile-use", "profile-generate", "instrument-coverage"]
            .into_iter()
            .find(|flag| codegen(flag).is_some())
        {
            return Err(usage!(
                "the project's rustflags hold `-C{flag}`, so there is no generic build to start from; remove it"
            ));
        }
        let linker = codegen("linker=").map(PathBuf::from).or(linker).unwrap_or("cc".into());

        let members = workspace(root)?;
        let products = choose_products(recipe, &members)?;
        let lock_file = config.lock_file(members.workspace_root.as_ref());
        let mut selection: Vec<String> = Vec::new();
        // Reading the project makes a lock file where there is none, and never changes one.
        let locked = || (source.fetched.is_none() && lock_file.exists()).then(|| "--locked".to_string());
        selection.extend((build.default_features == Some(false)).then(|| "--no-default-features".into()));
        let everything = Rustc::cargo(root)
            .hidden_env(&build.env)
            .args(["metadata", "--format-version=1"])
            .args(&selection);
        let first = &members[&products[0].package];
        let features: Vec<_> = build.features.iter().map(|feature| format!("--features={feature}")).collect();
        let everything =
            everything.args(["--filter-platform", &target, "--manifest-path"]).arg(&first.manifest_path);
        let metadata = metadata(everything.args(&features).args(locked()))?;
        let packages: BTreeSet<_> = products
            .iter()
            .map(|product| &members[&product.package])
            .map(|own| format!("--package={}@{}", own.name, own.version))
            .collect();
        selection.extend(features.into_iter().chain(packages).chain(locked()));

        // A program takes a library's rlib where there is one, unless it is told to prefer the other.
        let linked = dependencies(&metadata, &products);
        let kinds = || linked.iter().flat_map(|id| &metadata[id].targets).map(|target| &target.crate_types);
        let has_dylib = kinds().any(|kinds| *kinds == [CrateType::DyLib]);
        let builds_dylib = kinds().any(|kinds| kinds.contains(&CrateType::DyLib));
        let is_on =
            |name| codegen(name).is_some_and(|value| !["=no", "=n", "=off", "=false"].contains(&value));
        let own_lto = [
            (is_on("linker-plugin-lto"), "its rustflags hand LTO to the linker"),
            (has_dylib || is_on("prefer-dynamic"), "it links Rust libraries dynamically"),
        ];
        let cc = variable(build, "CC")
            .filter(|_| configured.is_empty())
            .and_then(|words| shell_words::split(&words).ok());
        let cc = CCompiler::probe(&cc.unwrap_or(vec![files::text_of(&linker)]), None)?.ok();
        let roots = if source.fetched.is_some() { Vec::new() } else { local_roots(&metadata) };
        // sccache cannot see the profile, and its server would outlive the build's temporary folder.
        let wrapper = config.rustc_wrapper().filter(|path| !path.ends_with("sccache"));
        let programs =
            wrapper.iter().chain([&linker, &config.rustc()]).flat_map(which::which).collect::<Vec<_>>();
        let contents: Vec<_> =
            programs.iter().chain(&config.files).map(|file| Digest::of_file(file).ok()).collect();
        let tools = Key::new("cargo")
            .with(&rustc)
            .with(&rustflags)
            .with(&contents)
            .with(&build.env)
            .with(&c_variables());
        // A fetched crate has just been given a lock file, or had its own brought up to date.
        store.accept_changes(root)?;
        let project = Project {
            version: Some(first.version.to_string()),
            programs: products.iter().map(Product::place).collect(),
            tools: BTreeMap::from([("rustc".into(), rustc.version.clone())]),
            has_c: metadata.packages.iter().any(|package| ["cc", "cmake"].contains(&package.name.as_str())),
            runner,
            target,
            roots,
            cc,
            ..Project::new(
                System::Cargo,
                recipe,
                source,
                tools.clone().with(&Digest::of_file(&lock_file).ok()),
                store,
            )
        };
        Ok(Box::new(Self {
            project,
            source: source.clone(),
            build: build.clone(),
            tools: store.digest(tools),
            builds_dylib,
            own_lto: own_lto.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason),
            host_cfgs: if configured.is_empty() { cfgs(&rustflags) } else { Vec::new() },
            wrapper,
            metadata,
            products,
            rustc,
            selection,
        }))
    }
}

/// The variables that rustc, or the C compiler and linker below it, obey without Cargo's knowing.
fn c_variables() -> Vec<Option<String>> {
    let names = shim::VARIABLES.split_whitespace().chain(["RUSTC_BOOTSTRAP"]);
    names.map(|name| std::env::var(name).ok()).collect()
}

/// The packages of `products`, and all that they depend on.
fn dependencies(metadata: &Metadata, products: &[Product]) -> BTreeSet<PackageId> {
    let (mut found, mut next) =
        (BTreeSet::new(), products.iter().map(|product| product.package.clone()).collect::<Vec<_>>());
    while let Some(id) = next.pop() {
        let node = metadata.resolve.iter().flat_map(|resolve| &resolve.nodes).find(|node| node.id == id);
        if let Some(node) = node.filter(|_| found.insert(id.clone())) {
            next.extend(node.dependencies.iter().cloned());
        }
    }
    found
}

/// The workspace, and the path dependencies outside it.
fn local_roots(metadata: &Metadata) -> Vec<PathBuf> {
    let local = metadata.packages.iter().filter(|package| package.source.is_none());
    let folders =
        local.filter_map(|package| package.manifest_path.parent()).chain([&*metadata.workspace_root]);
    let folders: BTreeSet<&Path> = folders.map(AsRef::as_ref).collect();
    let is_outermost = |folder: &&&Path| !folder.ancestors().skip(1).any(|above| folders.contains(above));
    folders.iter().filter(is_outermost).map(|folder| folder.to_path_buf()).collect()
}

fn cfgs(rustflags: &[String]) -> Vec<String> {
    let apart =
        rustflags.windows(2).filter(|pair| pair[0] == "--cfg").map(|pair| format!("--cfg={}", pair[1]));
    apart.chain(rustflags.iter().filter(|flag| flag.starts_with("--cfg=")).cloned()).collect()
}
