//! The ordered builds that a bisection searches, each made only when it is wanted.

use std::path::PathBuf;

use crate::builder::Variant;
use crate::error::{Result, usage};
use crate::history::{Entry, HistoryFolder};
use crate::pipeline::{Subject, Workspace};
use crate::process::Cmd;
use crate::recipe::SourceSpec;
use crate::record::{Record, differences};
use crate::source::Source;
use crate::store::files;

/// What [`Job::bisect`](crate::Job::bisect) searches.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Builds {
    /// Programs that are already built, the oldest first.
    Binaries(Vec<PathBuf>),
    /// The history's releases: all of them, or those from `OLD..NEW`, both included.
    History(Option<String>),
    /// The first-parent commits of the recipe's source from `OLD..NEW`, both included.
    Git(String),
}

pub(super) struct Line<'a> {
    workspace: &'a Workspace,
    pub names: Vec<String>,
    kind: Kind,
}

enum Kind {
    Binaries(Vec<Variant>),
    History(HistoryFolder, Vec<Entry>),
    /// The repository, and the project's folder within it.
    Git(PathBuf, PathBuf),
}

fn ends(range: &str) -> Result<(&str, &str)> {
    let (old, new) = range.split_once("..").map(|(old, new)| (old.trim(), new.trim())).unwrap_or_default();
    if old.is_empty() || [old, new].iter().any(|end| end.starts_with(['-', '.'])) {
        return Err(usage!("`{range}` is not a range; write OLD..NEW"));
    }
    Ok((old, new))
}

fn git(folder: &std::path::Path, args: &[&str]) -> Result<String> {
    Ok(Cmd::new("git").args(args).folder(folder).read()?.trim().into())
}

impl<'a> Line<'a> {
    pub fn open(workspace: &'a Workspace, builds: &Builds) -> Result<Self> {
        workspace.check_out_folder(&[])?;
        let (names, kind) = match builds {
            Builds::Binaries(paths) => {
                (paths.iter().map(files::text_of).collect(), Kind::Binaries(workspace.existing(paths)?))
            }
            Builds::History(range) => Self::releases(workspace, range.as_deref())?,
            Builds::Git(range) => Self::commits(workspace, range)?,
        };
        if names.len() < 2 {
            return Err(usage!("it takes at least two builds to bisect, the oldest first"));
        }
        Ok(Self { workspace, names, kind })
    }

    fn releases(workspace: &Workspace, range: Option<&str>) -> Result<(Vec<String>, Kind)> {
        let history = HistoryFolder::required(&workspace.recipe)?;
        let entries = history.entries()?;
        entries.unreadable.iter().for_each(|why| workspace.store.events.say(why));
        let mut all = entries.whole;
        let place = |name: &str| {
            let found = history.find(name, None, None)?.map(|entry| entry.release.id);
            all.iter()
                .rposition(|entry| Some(&entry.release.id) == found.as_ref())
                .ok_or_else(|| usage!("the history is empty"))
        };
        if let Some((old, new)) = range.map(ends).transpose()? {
            let (old, new) = (place(old)?, place(if new.is_empty() { "last" } else { new })?);
            all = all.get(old..=new).unwrap_or_default().into();
        }
        let subject = all.last().map(|entry| entry.release.subject.clone());
        all.retain(|entry| Some(&entry.release.subject) == subject.as_ref());
        let name = |entry: &Entry| {
            let is_shared =
                all.iter().filter(|other| other.release.name == entry.release.name).nth(1).is_some();
            if is_shared { entry.release.id.clone() } else { entry.release.name.clone() }
        };
        Ok((all.iter().map(name).collect(), Kind::History(history, all)))
    }

    fn commits(workspace: &Workspace, range: &str) -> Result<(Vec<String>, Kind)> {
        let (old, new) = ends(range)?;
        let Source { root, .. } = workspace.source()?;
        let refuse = |error| usage!("could not list the commits {range} of {}: {error}", root.display());
        // A fetched crate may lie inside some other project's repository.
        if !workspace.recipe.source.is_local() && workspace.recipe.source.git.is_none() {
            return Err(usage!("--git needs a source that is a git repository"));
        }
        let top = git(&root, &["rev-parse", "--show-toplevel"]).map_err(refuse)?;
        let first = git(&root, &["rev-parse", "--verify", &format!("{old}^{{commit}}")]).map_err(refuse)?;
        let later = git(&root, &["rev-list", "--first-parent", "--reverse", &format!("{old}..{new}")])
            .map_err(refuse)?;
        let names = [first].into_iter().chain(later.lines().map(String::from)).collect();
        Ok((names, Kind::Git(top.into(), git(&root, &["rev-parse", "--show-prefix"])?.into())))
    }

    /// A commit gets the project's own release build, which the store keeps.
    pub fn variant(&self, index: usize) -> Result<Variant> {
        let variant = match &self.kind {
            Kind::Binaries(variants) => variants[index].clone(),
            Kind::History(history, entries) => history.variant(&entries[index], &self.workspace.store)?,
            Kind::Git(top, within) => {
                let mut recipe = self.workspace.recipe.without_workloads();
                let (git, rev) = (Some(files::text_of(top)), Some(self.names[index].clone()));
                recipe.source =
                    SourceSpec { git, rev, subdir: Some(within.clone()), ..SourceSpec::default() };
                Subject::of(self.workspace, recipe)?.release_build()?
            }
        };
        Ok(variant.renamed(&self.names[index]))
    }

    pub fn differences(&self, old: usize, new: usize) -> Result<Vec<String>> {
        let facts = |index: usize| {
            let own = self.variant(index)?.facts()?;
            let mut facts = own.traits;
            facts.insert("size".into(), crate::report::bytes(own.size));
            if let Kind::History(history, entries) = &self.kind {
                let unread = |why: crate::error::Error| Record {
                    tools: [("record".into(), why.to_string())].into(),
                    ..Record::default()
                };
                let record = history.record(&entries[index]).unwrap_or_else(unread);
                let kept: Vec<_> =
                    record.factors.iter().filter(|factor| factor.kept).map(|factor| &*factor.name).collect();
                facts.insert("factors".into(), kept.join(" + "));
                facts.extend(
                    entries[index].release.revision.clone().map(|commit| ("revision".into(), commit)),
                );
                facts.extend(record.subject.map(|subject| {
                    ("source digest".into(), subject.source_digest.chars().take(12).collect())
                }));
                facts.extend(record.tools);
            }
            Ok::<_, crate::error::Error>(facts)
        };
        let mut found = differences(&facts(old)?, &facts(new)?);
        if let Kind::Git(top, _) = &self.kind {
            let (old, new) = (&self.names[old], &self.names[new]);
            let commits = git(
                top,
                &[
                    "log",
                    "--first-parent",
                    "--max-count=20",
                    "--format=commit %h: %s",
                    &format!("{old}..{new}"),
                ],
            )?;
            let changed = git(top, &["diff", "--name-only", old, new])?;
            found.splice(
                ..0,
                commits
                    .lines()
                    .map(String::from)
                    .chain(changed.lines().take(20).map(|file| format!("changed: {file}"))),
            );
        }
        Ok(found)
    }
}
