//! Starting a command's record, and publishing its reports and archives.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::workspace::Workspace;
use crate::error::{Error, Result};
use crate::process::{machine, mask};
use crate::record::{Archive, Event, FORMAT, Record};
use crate::report;
use crate::store::{Digest, Out, files};

impl Workspace {
    /// Runs a command that makes a record. If it fails, its report goes to the work folder, and
    /// whatever is in the out folder stays as it is.
    pub fn recorded(&self, command: &str, work: impl FnOnce(&mut Record) -> Result<()>) -> Result<Record> {
        let mut record = Record {
            format: FORMAT,
            pgoforge: env!("CARGO_PKG_VERSION").into(),
            command: command.into(),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            machine: machine(),
            notes: self.recipe.notes.clone(),
            ..Record::default()
        };
        let error = match work(&mut record).map_err(|error| error.reword(|text| mask(&text).into())) {
            Ok(()) => return Ok(record.masked()),
            Err(error @ (Error::Usage(_) | Error::Interrupted)) => return Err(error),
            Err(error) => error,
        };
        let is_gate = matches!(error, Error::Gate(_));
        record.failure = (!is_gate).then(|| error.to_string());
        record.stages = self.store.events.timeline();
        record.folder = self.store.path("failed");
        // On a full disk, the first error is the one to show.
        let write =
            |out: Out| out.publish(&self.store.events, |_| true, |staging| record.write_reports(staging));
        if files::remove(&record.folder).and_then(|()| Out::new(&record.folder)).and_then(write).is_ok() {
            self.store.events.send(Event::FailureReport(record.folder.join("report.html")));
        }
        Err(if is_gate { Error::Gate(Box::new(record.masked())) } else { error })
    }

    /// Publishes the reports of a command other than `run`, below a run's result if one is there.
    pub fn publish_reports(&self, record: &mut Record) -> Result<()> {
        self.publish_with(record, |_, _| Ok(()))
    }

    /// As [`Workspace::publish_reports`], with the archive of this `name` that `write` makes.
    pub fn publish_archive(
        &self,
        name: &str,
        record: &mut Record,
        write: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        self.publish_with(record, |staging, record| {
            self.store.events.stage(&format!("write {name}"), || write(&staging.join(name)))?;
            self.enter_archive(&staging.join(name), record)
        })
    }

    /// Enters a file that is about to be published.
    pub fn enter_archive(&self, file: &Path, record: &mut Record) -> Result<()> {
        let (size, sha256) = (files::size(file)?, Digest::of_file(file)?.to_string());
        record.archives.push(Archive { path: self.out.folder.join(files::name_of(file)), size, sha256 });
        Ok(())
    }

    pub fn publish_with(
        &self,
        record: &mut Record,
        stage: impl FnOnce(&Path, &mut Record) -> Result<()>,
    ) -> Result<()> {
        let below = PathBuf::from(if self.earlier_result().is_some() { &record.command } else { "" });
        self.out.publish(
            &self.store.events,
            |_| false,
            |staging| {
                stage(staging, record)?;
                record.folder = self.out.folder.join(&below).components().collect();
                record.stages = self.store.events.timeline();
                record.write_reports(&staging.join(below))
            },
        )
    }

    /// The record of the result that the out folder holds.
    pub(super) fn earlier_result(&self) -> Option<Record> {
        let is_own = self.out.own_files().contains(Path::new(report::FILES[0]));
        Record::read(&self.out.folder).ok().filter(|earlier| is_own && earlier.has_result())
    }

    /// Fails now if publishing the reports, or `also`, would later be refused.
    pub fn check_out_folder(&self, also: &[PathBuf]) -> Result<()> {
        self.out.check_free(report::FILES.iter().map(Path::new).chain(also.iter().map(PathBuf::as_path)))
    }
}
