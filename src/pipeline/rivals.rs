//! The builds that users ship today, which the benchmark times beside the result.

use std::path::PathBuf;

use super::workspace::Workspace;
use crate::builder::Variant;
use crate::error::{Result, usage};
use crate::recipe::Places;
use crate::store::Key;
use crate::workload::Workload;

/// Each rival's name, and its program or tree.
pub fn locate(workspace: &Workspace) -> Result<Vec<(&str, PathBuf)>> {
    let (recipe, mut found) = (&workspace.recipe, Vec::new());
    for (name, rival) in &recipe.rival {
        let path =
            recipe.folder.join(workspace.with_corpora(Places::default(), &rival.path)?.fill(&rival.path));
        if !path.exists() {
            let origin = recipe.origin.at("rival").at(name).at("path");
            return Err(origin.error(usage!("there is no program or tree {}", path.display())));
        }
        found.push((name.as_str(), path));
    }
    Ok(found)
}

/// The rivals, with the programs that the `generic` build has.
pub fn open(workspace: &Workspace, generic: &Variant) -> Result<Vec<Variant>> {
    let open = |(name, path): (&str, PathBuf)| {
        let program = if path.is_dir() { path.join(&generic.programs[0]) } else { path };
        let rival =
            Variant::existing(name, &program).and_then(|own| own.with_siblings(&generic.programs[1..]));
        let rival = rival.map_err(|error| workspace.recipe.origin.at("rival").at(name).error(error))?;
        Ok(Variant {
            digest: Key::new("rival").with(&rival.digest).with(&rival.surroundings()).digest(),
            ..rival
        })
    };
    locate(workspace)?.into_iter().map(open).collect()
}

/// Runs one case of each workload, so that a rival which cannot is found before the long builds.
pub fn try_out(workspace: &Workspace, generic: &Variant, workloads: &[&Workload]) -> Result<()> {
    let store = &workspace.store;
    for rival in open(workspace, generic)? {
        for workload in workloads.iter().filter(|workload| !workload.is_emulated()) {
            let key = Key::new("try a rival").with(&workload.key).with(&rival.digest);
            store.quiet_step(key, |_| {
                let halt = workload.time(0, &rival, store, false)?.err();
                halt.map_or(Ok(()), |halt| Err(halt.error.during(format!("rival `{}`", rival.name))))
            })?;
        }
    }
    Ok(())
}
