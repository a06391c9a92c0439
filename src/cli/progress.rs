//! Events on standard error: running clocks on a terminal, and plain lines anywhere else.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use pgoforge::{Event, printable, seconds};

/// A stage that takes less is not worth a line.
const NOTICEABLE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Progress(Arc<Mutex<State>>);

struct State {
    terminal: Option<MultiProgress>,
    running: Vec<(String, ProgressBar)>,
    reused: usize,
}

impl Progress {
    pub fn new() -> Self {
        let is_terminal =
            std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        Self(Arc::new(Mutex::new(State {
            terminal: is_terminal.then(MultiProgress::new),
            running: Vec::new(),
            reused: 0,
        })))
    }

    pub fn observer(&self) -> impl Fn(&Event) + Send + Sync + 'static {
        let state = Arc::clone(&self.0);
        move |event| state.lock().expect("no holder panics").draw(event)
    }

    pub fn finish(&self) {
        let mut state = self.0.lock().expect("no holder panics");
        state.running.drain(..).for_each(|(_, clock)| clock.finish_and_clear());
        match std::mem::take(&mut state.reused) {
            0 => {}
            count => state.line(&format!("{:>12}  {count} step(s)", "reused")),
        }
    }
}

impl State {
    fn draw(&mut self, event: &Event) {
        match event {
            Event::Started(stage) => match &self.terminal {
                Some(terminal) => {
                    let style =
                        ProgressStyle::with_template("{elapsed:>12}  {wide_msg}").expect("a valid template");
                    let clock = terminal
                        .add(ProgressBar::new_spinner().with_style(style).with_message(printable(stage)));
                    // A slow tick keeps the drawing out of the timings.
                    clock.enable_steady_tick(Duration::from_secs(1));
                    self.running.push((stage.clone(), clock));
                }
                None => self.line(&format!("{:>12}  {stage}", "start")),
            },
            Event::Finished(stage, time) => {
                self.stop(stage);
                if *time >= NOTICEABLE || self.terminal.is_none() {
                    self.line(&format!("{:>12}  {stage}", seconds(time.as_secs_f64())));
                }
            }
            Event::Stopped(stage) => {
                self.stop(stage);
                self.line(&format!("{:>12}  {stage}", "stopped"));
            }
            Event::Reused(_) => self.reused += 1,
            Event::Message(message) => self.line(&format!("{:>12}  {message}", "note")),
            Event::FailureReport(path) => self.line(&format!("{:>12}  {}", "report", path.display())),
            _ => {}
        }
    }

    fn stop(&mut self, stage: &str) {
        self.running
            .extract_if(.., |(name, _)| name == stage)
            .for_each(|(_, clock)| clock.finish_and_clear());
    }

    fn line(&self, text: &str) {
        let write = || drop(writeln!(std::io::stderr(), "{}", printable(text)));
        match &self.terminal {
            Some(terminal) => terminal.suspend(write),
            None => write(),
        }
    }
}
