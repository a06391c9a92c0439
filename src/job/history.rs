//! `pgoforge history`: the published variants that were kept.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::error::{Result, usage};
use crate::history::{Entry, HistoryFolder};
use crate::pipeline::Settings;
use crate::record::{Events, Record, Release};
use crate::report;
use crate::store::Out;

/// The folder that `history.path` names. A release is found by its name, by the start of its id or
/// revision, or as `last`.
pub struct History {
    history: HistoryFolder,
    events: Events,
}

/// Releases, the oldest first.
#[derive(Clone, Debug, Serialize)]
pub struct Listing {
    /// Those that can be read.
    pub releases: Vec<Release>,
    /// For each other entry: its file, and whether it is damaged or from a newer pgoforge.
    pub unreadable: Vec<String>,
}

impl fmt::Display for Listing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&report::releases(&self.releases))?;
        self.unreadable.iter().try_for_each(|why| writeln!(out, "{}", report::printable(why)))
    }
}

impl History {
    pub(super) fn open(settings: &Settings) -> Result<Self> {
        Ok(Self {
            history: HistoryFolder::required(&settings.recipe()?)?,
            events: Events::new(settings.observer.clone()),
        })
    }

    fn find(&self, release: &str) -> Result<Entry> {
        self.history.find(release, None, None)?.ok_or_else(|| usage!("the history is empty"))
    }

    /// Every release.
    pub fn list(&self) -> Result<Listing> {
        let entries = self.history.entries()?;
        Ok(Listing {
            releases: entries.whole.into_iter().map(|entry| entry.release).collect(),
            unreadable: entries.unreadable,
        })
    }

    /// The record of the run that published `release`.
    pub fn show(&self, release: &str) -> Result<Record> {
        self.history.record(&self.find(release)?)
    }

    /// Publishes `release` again in `folder`, with its bundle and reports. Only pgoforge's own files there are replaced.
    pub fn restore(&self, release: &str, folder: impl AsRef<Path>) -> Result<Record> {
        let (entry, out) = (self.find(release)?, Out::new(folder.as_ref())?);
        let mut record = self.history.record(&entry)?;
        record.folder.clone_from(&out.folder);
        out.publish(
            &self.events,
            |_| true,
            |staging| self.history.restore(&entry, staging).and_then(|()| record.write_reports(staging)),
        )?;
        Ok(record)
    }

    /// Removes all but the `keep` latest releases of each subject, and gives those that it removed.
    pub fn prune(&self, keep: usize) -> Result<Listing> {
        Ok(Listing { releases: self.history.prune(keep, &self.events)?, unreadable: Vec::new() })
    }
}
