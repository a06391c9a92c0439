//! The command line: the only code that prints, or picks an exit status.

mod args;
mod progress;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use pgoforge::{Error, Record, Result, printable};

use args::{Args, Command};
use progress::Progress;

const GATE_FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;
const TOOL_FAILED: u8 = 3;
const INTERRUPTED: u8 = 130;

pub fn main() -> ExitCode {
    let args = Args::parse();
    let progress = Progress::new();
    let result = pgoforge::stop_on_signals().and_then(|()| obey(&args, &progress));
    progress.finish();
    ExitCode::from(result.unwrap_or_else(|error| {
        let status = match &error {
            Error::Gate(record) => {
                show(&args, record, &record.summary());
                GATE_FAILED
            }
            Error::Usage(_) => BAD_USAGE,
            Error::Interrupted => INTERRUPTED,
            _ => TOOL_FAILED,
        };
        let _ = writeln!(std::io::stderr(), "error: {}", printable(&error.to_string()));
        status
    }))
}

fn obey(args: &Args, progress: &Progress) -> Result<u8> {
    let job = args.job().on_event(progress.observer());
    let report = |record: Record| {
        progress.finish();
        show(args, &record, &record.summary());
    };
    match &args.command {
        Command::Run { dry_run: true, .. } => {
            let plan = job.plan()?;
            progress.finish();
            show(args, &plan, &plan.to_string());
        }
        Command::Run { .. } => report(job.run()?),
        Command::Compare { baseline, candidates, .. } => report(job.compare(baseline, candidates)?),
        Command::Doctor { install, .. } => {
            let diagnosis = job.doctor(*install)?;
            progress.finish();
            show(args, &diagnosis, &diagnosis.to_string());
            return Ok(if diagnosis.ready { 0 } else { TOOL_FAILED });
        }
        Command::Init { .. } => {
            let path = job.init()?;
            show(
                args,
                &path,
                &format!("Wrote {}. Fill in its workloads, then run `pgoforge run`.\n", path.display()),
            );
        }
        Command::Clean { .. } => job.clean()?,
    }
    Ok(0)
}

/// With `--json`, standard output holds the value alone. A reader that has gone away is no error.
fn show(args: &Args, value: &impl serde::Serialize, text: &str) {
    if args.common.json {
        let _ = write!(std::io::stderr(), "{text}");
        let _ = writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value).unwrap_or_default());
    } else {
        let _ = write!(std::io::stdout(), "{text}");
    }
}
