//! What a command reports while it works.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Stage;

/// Progress, for a caller to draw.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A stage began. Stages can overlap.
    Started(String),
    /// A stage ended well.
    Finished(String, Duration),
    /// A stage ended with an error, which the command may survive.
    Stopped(String),
    /// An earlier run's result stood in for a stage.
    Reused(String),
    /// Something that the user should know now.
    Message(String),
    /// The command failed, and wrote its report here.
    FailureReport(PathBuf),
}

/// Hands events to the caller, and keeps the timeline for the record.
#[derive(Clone)]
pub(crate) struct Events {
    observer: Arc<dyn Fn(&Event) + Send + Sync>,
    origin: Instant,
    timeline: Arc<Mutex<Vec<Stage>>>,
}

impl Events {
    pub fn new(observer: Arc<dyn Fn(&Event) + Send + Sync>) -> Self {
        Self { observer, origin: Instant::now(), timeline: Arc::default() }
    }

    pub fn send(&self, event: Event) {
        (self.observer)(&event);
    }

    pub fn say(&self, message: impl ToString) {
        self.send(Event::Message(message.to_string()));
    }

    pub fn stage<T, E>(&self, name: &str, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let began = Instant::now();
        self.send(Event::Started(name.into()));
        let result = work();
        self.log(name, began, false);
        self.send(match result {
            Ok(_) => Event::Finished(name.into(), began.elapsed()),
            Err(_) => Event::Stopped(name.into()),
        });
        result
    }

    /// As [`Events::stage`], for work that may only confirm an earlier result, and says whether it did.
    /// While it runs it is `shown` under another name.
    pub fn recheck<T, E>(
        &self,
        name: &str,
        shown: &str,
        work: impl FnOnce() -> Result<(T, bool), E>,
    ) -> Result<T, E> {
        let (found, is_same) = self.stage(shown, work)?;
        let mut timeline = self.timeline.lock().expect("no holder panics");
        if let Some(stage) = timeline.iter_mut().rfind(|stage| stage.name == shown) {
            (stage.name, stage.reused) = (name.into(), is_same);
        }
        Ok(found)
    }

    pub fn reused(&self, name: &str) {
        self.log(name, Instant::now(), true);
        self.send(Event::Reused(name.into()));
    }

    /// Since the command began.
    pub fn elapsed(&self) -> Duration {
        self.origin.elapsed()
    }

    pub fn timeline(&self) -> Vec<Stage> {
        let mut stages = self.timeline.lock().expect("no holder panics").clone();
        stages.sort_by(|a, b| a.start.total_cmp(&b.start));
        stages
    }

    fn log(&self, name: &str, began: Instant, reused: bool) {
        self.timeline.lock().expect("no holder panics").push(Stage {
            name: name.into(),
            start: (began - self.origin).as_secs_f64(),
            seconds: began.elapsed().as_secs_f64(),
            reused,
        });
    }
}
