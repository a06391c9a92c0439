//! What goes into a release archive.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::error::{Result, usage};
use crate::gate::Finding;
use crate::pipeline::{LICENCES, Subject};
use crate::recipe::Places;
use crate::record::{self, Published, Record};
use crate::store::{Digest, files};
use crate::workload::matching_files;

/// Copies the install tree out of the `out` folder, if it is still the one that passed the gates.
pub fn tree(out: &Path, published: &Published, digest: &str, root: &Path) -> Result<()> {
    let altered = || {
        usage!("the result in {} was changed after it was published; run `pgoforge run` again", out.display())
    };
    for file in &published.files {
        if !files::stays_inside(file) || out.join(file).symlink_metadata().is_err() {
            return Err(altered());
        }
        files::copy(&out.join(file), &root.join(file))?;
        files::copy_mode(&out.join(file), &root.join(file))?;
    }
    for folder in published.folders.keys() {
        if !files::stays_inside(folder) || !files::real_path(&root.join(folder))?.starts_with(root) {
            return Err(altered());
        }
        files::create_folder(&root.join(folder))?;
    }
    if Digest::of_tree(root)?.to_string() != digest {
        return Err(altered());
    }
    let own = crate::store::Out::new(out)?.own_files();
    own.iter()
        .filter(|file| file.starts_with(LICENCES))
        .try_for_each(|file| files::copy(&out.join(file), &root.join(file)))
}

/// Gives the tree's folders their own modes. All that was added to the tree under `root` gets
/// the usual ones, so that the archive does not depend on the umask. None of the user's files is opened up.
pub fn settle_modes(root: &Path, published: &Published, extras: &[PathBuf]) -> Result<()> {
    let mut folders = files::folders(root)?;
    folders.insert(PathBuf::new(), 0);
    folders.iter_mut().for_each(|(name, mode)| *mode = published.folders.get(name).copied().unwrap_or(0o755));
    files::create_folders(root, &folders)?;
    let tree: BTreeSet<_> = published.files.iter().collect();
    for name in files::walk(root)?.iter().filter(|name| !tree.contains(name) && !root.join(name).is_symlink())
    {
        let path = root.join(name);
        files::set_mode(&path, if extras.contains(name) { files::mode(&path)? & 0o755 } else { 0o644 })?;
    }
    Ok(())
}

/// A finding for each file that names the `store`. A build in another place would give it other bytes.
pub fn own_paths(root: &Path, store: &Path) -> Result<Vec<Finding>> {
    const REMEDY: &str =
        "Configure the project with its real prefix, and install it with `DESTDIR={prefix}`.";
    let pattern = regex::bytes::Regex::new(&regex::escape(&files::text_of(store))).expect("escaped");
    let mut findings = Vec::new();
    for file in files::walk(root)?.into_iter().filter(|file| !root.join(file).is_symlink()) {
        let found = files::find(&root.join(&file), &pattern)?;
        findings
            .extend(found.map(|path| Finding::new("paths", &file, format!("holds the path {path}"), REMEDY)));
    }
    Ok(findings)
}

/// Adds the source's own licence files, and those that the recipe names. Each keeps its place within the
/// source or the recipe's folder. Any other goes at the top. Gives their names.
pub fn add_extras(opened: &Subject<'_>, root: &Path) -> Result<Vec<PathBuf>> {
    let (recipe, source) = (&opened.recipe, &opened.source.root);
    let origin = recipe.origin.at("package.files");
    let places = Places::default().with("source", source).with("recipe", &recipe.folder);
    let is_licence = |file: &PathBuf| {
        let name = files::name_of(file);
        let is_named_so = ["COPYING", "COPYRIGHT", "LICENSE", "LICENCE", "NOTICE"]
            .iter()
            .any(|start| name.to_uppercase().starts_with(start));
        let is_prose =
            name.chars().take(6).all(char::is_uppercase) || name.ends_with(".md") || name.ends_with(".txt");
        is_named_so && is_prose && file.is_file() && !root.join(name).exists()
    };
    let mut extras: BTreeSet<_> = files::list(source)?.into_iter().filter(is_licence).collect();
    extras.extend(matching_files(&recipe.package.files, &places, &recipe.folder, &origin)?);
    let mut names = Vec::new();
    for file in extras {
        let within = file.strip_prefix(source).or(file.strip_prefix(&recipe.folder)).map(Path::to_path_buf);
        let name = within.unwrap_or(files::name_of(&file).into());
        if root.join(&name).symlink_metadata().is_ok()
            || !files::real_path(&root.join(&name))?.starts_with(root)
        {
            return Err(origin.error(format!("the archive already has a {}", name.display())));
        }
        files::copy(&files::real_path(&file)?, &root.join(&name))?;
        names.push(name);
    }
    Ok(names)
}

/// What the result was made from. It has no times and no paths, so that every rebuild gives the same.
pub fn provenance(run: &Record, subject: &record::Subject, published: &Published) -> String {
    let run = run.masked();
    let kept = run.factors.iter().filter(|factor| factor.kept).map(|factor| &factor.name);
    let is_path = subject.source.starts_with(['/', '.']) || subject.source.starts_with("file:");
    let facts = serde_json::json!({
        "format": 1,
        "pgoforge": run.pgoforge,
        "subject": record::Subject { source: if is_path { "local folder".into() } else { subject.source.clone() }, ..subject.clone() },
        "tools": run.tools,
        "factors": kept.collect::<BTreeSet<_>>(),
        "bundle_sha256": published.bundle,
    });
    format!("{facts:#}\n")
}
