//! What a Cargo project is to ship.

use std::path::PathBuf;

use cargo_metadata::{Message, Metadata, Package, PackageId, Target};

use crate::error::{Result, usage};
use crate::recipe::{Recipe, closest};

/// A binary or a `cdylib` that is shipped.
#[derive(Clone, Debug)]
pub struct Product {
    pub name: String,
    pub package: PackageId,
    pub is_library: bool,
}

impl Product {
    fn of(package: &Package, target: &Target) -> Option<Self> {
        let is_library = target.is_cdylib();
        (is_library || target.is_bin()).then(|| Self {
            name: target.name.clone(),
            package: package.id.clone(),
            is_library,
        })
    }

    pub fn flag(&self) -> String {
        if self.is_library { "--lib".into() } else { format!("--bin={}", self.name) }
    }

    /// Its place in a variant's tree.
    pub fn place(&self) -> PathBuf {
        if self.is_library { format!("lib/lib{}.so", self.name) } else { format!("bin/{}", self.name) }.into()
    }

    pub fn artifact(&self, messages: &[Message]) -> Option<PathBuf> {
        messages.iter().find_map(|message| match message {
            Message::CompilerArtifact(built)
                if built.package_id == self.package && built.target.name == self.name =>
            {
                let library = built.filenames.iter().find(|file| file.extension() == Some("so"));
                if self.is_library { library } else { built.executable.as_ref() }.map(PathBuf::from)
            }
            _ => None,
        })
    }
}

/// The binaries and libraries that the recipe names, or else the only one that there is.
pub(super) fn choose_products(recipe: &Recipe, members: &Metadata) -> Result<Vec<Product>> {
    let (build, origin) = (&recipe.build, recipe.origin.at("build"));
    let mut packages = members.workspace_packages();
    if let Some(name) = &build.package {
        packages.retain(|package| package.name == name.trim());
        if packages.is_empty() {
            return Err(origin.at("package").error(format!("the workspace has no package `{name}`")));
        }
    } else if build.bin.is_empty() && members.workspace_default_members.is_available() {
        packages = members.workspace_default_packages();
    }
    let of = |package: &&Package| {
        package.targets.iter().filter_map(|target| Product::of(package, target)).collect::<Vec<_>>()
    };
    let mut all: Vec<_> = packages.iter().flat_map(of).collect();
    all.sort_by_key(|product| product.is_library);
    let names: Vec<_> = all.iter().map(|product| product.name.as_str()).collect();
    if all.is_empty() {
        return Err(usage!("the project has no binary and no `cdylib`, so there is nothing to optimize"));
    }
    let named = |name: &str| {
        let name = name.trim();
        let is_named = |product: &&Product| product.name == name || product.place().ends_with(name);
        all.iter().find(is_named).cloned().ok_or_else(|| {
            let hint = closest(name, names.iter().copied()).map(|meant| format!("did you mean `{meant}`? "));
            origin.at("bin").error(format!(
                "there is no binary `{name}`; {}There are: {}",
                hint.unwrap_or_default(),
                names.join(", ")
            ))
        })
    };
    if !build.bin.is_empty() {
        return build.bin.iter().map(|name| named(name)).collect();
    }
    // Cargo skips a binary whose features are off.
    let is_built = |product: &&Product| {
        let package = &members[&product.package];
        let defaults = package.features.get("default").filter(|_| build.default_features != Some(false));
        let is_on = |feature: &String| {
            build.features.contains(feature) || defaults.is_some_and(|on| on.contains(feature))
        };
        package
            .targets
            .iter()
            .filter(|target| target.name == product.name)
            .all(|target| target.required_features.iter().all(is_on))
    };
    let built: Vec<_> = all.iter().filter(is_built).collect();
    let all = if built.is_empty() { all.iter().collect() } else { built };
    let of_first_kind = all.iter().filter(|product| product.is_library == all[0].is_library).count();
    match &packages[..] {
        _ if of_first_kind == 1 => Ok(vec![all[0].clone()]),
        [Package { default_run: Some(name), .. }] => Ok(vec![named(name)?]),
        _ => Err(usage!("the project has several binaries; choose with --bin: {}", names.join(", "))),
    }
}
