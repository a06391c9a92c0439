//! Published variants and their records, in a plain folder that several writers may share.
//!
//! `entries/` has a small file for each release, named so that they sort by time. All else is in
//! `objects/`. A writer holds the folder's lock, and renames each file into place, the entry last.

mod objects;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::builder::Variant;
use crate::error::{At, Result, usage};
use crate::recipe::Recipe;
use crate::record::{Events, Record, Release};
use crate::store::{self, Digest, Key, Store, files};
use objects::Objects;

const FORMAT: u64 = 1;
const LAST: &str = "last";

pub struct HistoryFolder {
    folder: PathBuf,
    objects: Objects,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Entry {
    format: u64,
    pub release: Release,
    programs: Vec<PathBuf>,
    /// The variant's own digest.
    digest: String,
    /// The objects that hold the list of its files, and its record.
    tree: Digest,
    record: Digest,
    #[serde(skip)]
    file: PathBuf,
}

/// The entries that can be read, the oldest first, and what is wrong with each other one.
pub struct Entries {
    pub whole: Vec<Entry>,
    pub unreadable: Vec<String>,
}

impl HistoryFolder {
    /// The history that the recipe names.
    pub fn of(recipe: &Recipe) -> Option<Self> {
        let folder = recipe.history_folder()?;
        Some(Self { objects: Objects(folder.join("objects")), folder })
    }

    pub fn required(recipe: &Recipe) -> Result<Self> {
        Self::of(recipe).ok_or_else(|| {
            usage!("there is no history; name its folder with `history.path` in the recipe, or with --set history.path=DIR")
        })
    }

    pub fn entries(&self) -> Result<Entries> {
        let mut entries = Entries { whole: Vec::new(), unreadable: Vec::new() };
        let all = files::list(&self.folder.join("entries"))?;
        for file in all.into_iter().filter(|file| file.extension().is_some_and(|end| end == "json")) {
            match read_entry(&file) {
                Ok(Some(entry)) => entries.whole.push(Entry { file, ..entry }),
                Ok(None) => {}
                Err(why) => entries.unreadable.push(format!("{} {why}", file.display())),
            }
        }
        Ok(entries)
    }

    /// The latest release with this name, or with an id or revision that starts so. Only `last` may be
    /// none, and it passes over the release whose id is `own`.
    pub fn find(&self, name: &str, subject: Option<&str>, own: Option<&str>) -> Result<Option<Entry>> {
        let (name, Entries { mut whole, unreadable }) = (name.trim(), self.entries()?);
        whole.retain(|entry| subject.is_none_or(|subject| entry.release.subject == subject));
        let damage: String = unreadable.iter().map(|why| format!("\n{why}")).collect();
        if name.eq_ignore_ascii_case(LAST) {
            whole.retain(|entry| Some(&*entry.release.id) != own);
            // Falling back on an older release could let a regression through.
            let newest = whole.last().map(|entry| files::text_of(&entry.file)).unwrap_or_default();
            return match unreadable.iter().any(|why| *why > newest) {
                true => Err(usage!("the last release cannot be read; name another{damage}")),
                false => Ok(whole.pop()),
            };
        }
        let starts = |entry: &&Entry| {
            name.len() >= 4
                && [Some(&entry.release.id), entry.release.revision.as_ref()]
                    .iter()
                    .flatten()
                    .any(|id| id.starts_with(name))
        };
        let found = whole.iter().rfind(|entry| entry.release.name == name).or(whole.iter().rfind(starts));
        found
            .cloned()
            .map(Some)
            .ok_or_else(|| usage!("the history in {} has no release `{name}`{damage}", self.folder.display()))
    }

    /// What the history is to say of the result in `record`.
    pub fn describe(&self, record: &Record, name: Option<&str>) -> Release {
        let (subject, result) = (record.subject.clone().unwrap_or_default(), &record.variants[1]);
        let revision = subject.revision.as_ref().map(|commit| commit.chars().take(12).collect());
        let name = name.map(|name| name.trim().into()).or(subject.version).or(revision);
        let id =
            Key::new("release").with(&result.digest).with(&name).with(&subject.revision).digest().short()
                [..12]
                .to_string();
        let tool = |names: &[&str]| {
            names.iter().find_map(|name| Some((name.to_string(), record.tools.get(*name)?.clone())))
        };
        let toolchain = tool(&["rustc", "crystal", "zig", "clang", "gcc"]).unwrap_or_default();
        Release {
            name: name.unwrap_or(id.clone()),
            id,
            subject: subject.name,
            date: record.started.clone(),
            revision: subject.revision,
            toolchain: if toolchain.1.to_lowercase().contains(&toolchain.0) {
                toolchain.1
            } else {
                format!("{} {}", toolchain.0, toolchain.1)
            },
            llvm: tool(&["llvm-profdata"]).map(|(_, version)| version),
            speedup: record.speedup,
            over_previous: record.previous.as_ref().map(|previous| previous.comparisons[0].speedup),
            previous: record.previous.as_ref().map(|previous| previous.baseline.clone()),
            size: result.size,
        }
    }

    /// The `most` latest releases of the same subject, ending with this one.
    pub fn trend(&self, release: &Release, most: usize) -> Result<Vec<Release>> {
        let earlier = self.entries()?.whole.into_iter().map(|entry| entry.release);
        let mut all: Vec<_> =
            earlier.filter(|other| other.subject == release.subject && other.id != release.id).collect();
        all.push(release.clone());
        Ok(all.split_off(all.len().saturating_sub(most)))
    }

    /// Keeps these files under `root`, and its folders. A release that is already the subject's last is not kept twice.
    pub fn add(
        &self,
        release: Release,
        (root, names): (&Path, &[PathBuf]),
        record: &Record,
        events: &Events,
    ) -> Result<()> {
        let _lock = self.lock(events)?;
        let tree = self.objects.put_tree(root, names)?;
        let last = self.entries()?.whole.into_iter().rfind(|entry| entry.release.subject == release.subject);
        // A release's id covers neither modes nor empty folders.
        let modes = self.objects.modes(&tree)?;
        let has_modes = |last: &Entry| self.objects.modes(&last.tree).is_ok_and(|own| own == modes);
        if last.is_some_and(|last| last.release.id == release.id && has_modes(&last)) {
            return Ok(());
        }
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let file = self.folder.join("entries").join(format!("{time:020}-{}.json", release.id));
        let (programs, digest) = (record.variants[1].programs.clone(), record.variants[1].digest.clone());
        let record = self.objects.put_bytes(record.masked().to_json().as_bytes())?;
        files::write_json(
            &file,
            &Entry { format: FORMAT, release, programs, digest, tree, record, file: file.clone() },
        )
    }

    pub fn record(&self, entry: &Entry) -> Result<Record> {
        let text = String::from_utf8_lossy(&self.objects.bytes(&entry.record)?).into_owned();
        Record::parse(&text)
            .map_err(|why| usage!("the record of release `{}` cannot be read: {why}", entry.release.name))
    }

    /// Fails now if the release of this `name` could not be restored later. While the `subject` is
    /// not known, a whole release of any subject will do.
    pub fn check_whole(&self, name: &str, subject: Option<&str>) -> Result<()> {
        let Some(latest) = self.find(name, subject, None)? else { return Ok(()) };
        let Err(damage) = self.objects.check_tree(&latest.tree) else { return Ok(()) };
        let subjects: BTreeSet<_> =
            self.entries()?.whole.into_iter().map(|entry| entry.release.subject).collect();
        let mut others = subjects.iter().flat_map(|other| self.find(name, Some(other), None)).flatten();
        if subject.is_none() && others.any(|other| self.objects.check_tree(&other.tree).is_ok()) {
            return Ok(());
        }
        Err(damage
            .during(format!("could not restore release `{}`", latest.release.name))
            .advise("Bring the history back from a copy, or name another release in `gate.against`."))
    }

    /// Writes the release's files into an empty folder.
    pub fn restore(&self, entry: &Entry, folder: &Path) -> Result<()> {
        let name = &entry.release.name;
        self.objects
            .get_tree(&entry.tree, folder)
            .map_err(|error| error.during(format!("could not restore release `{name}`")))
    }

    pub fn variant(&self, entry: &Entry, store: &Store) -> Result<Variant> {
        let step = store.quiet_step(Key::new("release").with(&entry.tree), |folder| {
            self.restore(entry, &folder.join("tree"))
        })?;
        let name = format!("release {}", entry.release.name);
        Ok(Variant {
            name,
            tree: step.folder.join("tree"),
            programs: entry.programs.clone(),
            digest: step.key,
        })
    }

    /// Removes all but the `keep` latest releases of each subject, and gives those that it removed.
    pub fn prune(&self, keep: usize, events: &Events) -> Result<Vec<Release>> {
        let _lock = self.lock(events)?;
        let Entries { mut whole, unreadable } = self.entries()?;
        let mut seen = std::collections::HashMap::<String, usize>::new();
        whole.reverse();
        let is_old = |entry: &mut Entry| {
            let count = seen.entry(entry.release.subject.clone()).or_default();
            *count += 1;
            *count > keep
        };
        let old: Vec<_> = whole.extract_if(.., is_old).collect();
        old.iter().try_for_each(|entry| files::remove(&entry.file))?;
        // There is no telling which objects an entry that cannot be read still needs.
        let trees: BTreeSet<_> = whole.iter().map(|entry| &entry.tree).collect();
        let mut needed: BTreeSet<_> =
            whole.iter().flat_map(|entry| [&entry.tree, &entry.record]).cloned().collect();
        let listed =
            trees.into_iter().try_for_each(|tree| self.objects.files(tree).map(|own| needed.extend(own)));
        match (listed, unreadable.first()) {
            (Ok(()), None) => self.objects.keep_only(&needed)?,
            (Err(why), _) => events.say(format!("no space was freed, because {why}")),
            (_, Some(why)) => events.say(format!("no space was freed, because {why}")),
        }
        Ok(old.into_iter().rev().map(|entry| entry.release).collect())
    }

    /// Fails now if a release could not be kept later.
    pub fn check_writable(&self, events: &Events) -> Result<()> {
        self.lock(events).map(drop)
    }

    fn lock(&self, events: &Events) -> Result<std::fs::File> {
        std::fs::create_dir_all(&self.folder).at("create", &self.folder)?;
        store::lock(&self.folder.join(".pgoforge-history"), events)
    }
}

/// None for a file that another process has just pruned.
fn read_entry(file: &Path) -> Result<Option<Entry>, String> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u64,
    }
    let text = match std::fs::read_to_string(file) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        text => text.map_err(|cause| format!("cannot be read: {cause}"))?,
    };
    match serde_json::from_str::<Entry>(&text) {
        Ok(entry)
            if entry.format <= FORMAT
                && entry.programs.iter().all(|program| files::stays_inside(program)) =>
        {
            Ok(Some(entry))
        }
        other => Err(match serde_json::from_str::<Versioned>(&text) {
            Ok(Versioned { format }) if format > FORMAT => {
                format!("has format {format}, from a newer pgoforge, and is left as it is")
            }
            _ => format!(
                "is damaged: {}",
                other.err().map_or("a program lies outside its tree".into(), |cause| cause.to_string())
            ),
        }),
    }
}
