//! The command line: the only code that prints, or picks an exit status.

mod args;
mod manual;
mod progress;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use pgoforge::{Builds, Error, Job, ProfileDiff, ProfileSummary, Record, Result, Scaffold, printable};

use args::{Args, Command, HistoryAction, ProfileAction};
use progress::Progress;

const GATE_FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;
const TOOL_FAILED: u8 = 3;
const OUT_OF_TIME: u8 = 4;
const INTERRUPTED: u8 = 130;

pub fn main() -> ExitCode {
    let args = Args::parse();
    let progress = Progress::new();
    let result = pgoforge::stop_on_signals().and_then(|()| obey(&args, &progress));
    progress.finish();
    ExitCode::from(result.unwrap_or_else(|error| {
        let status = match &error {
            Error::Gate(record) => {
                conclude(&args, record);
                GATE_FAILED
            }
            Error::Usage(_) => BAD_USAGE,
            Error::OutOfTime => OUT_OF_TIME,
            Error::Interrupted => INTERRUPTED,
            _ => TOOL_FAILED,
        };
        let _ = writeln!(std::io::stderr(), "error: {}", printable(&error.to_string()));
        status
    }))
}

fn obey(args: &Args, progress: &Progress) -> Result<u8> {
    let job = args.job().on_event(progress.observer());
    let record = match &args.command {
        Command::Run { dry_run: false, .. } => job.run(),
        Command::Package { .. } => job.package(),
        Command::Compare { baseline, candidates, .. } => job.compare(baseline, candidates),
        Command::Check { binaries, .. } => job.check(binaries),
        Command::Scale { binaries, .. } => job.scale(binaries),
        Command::Bisect { git: Some(range), .. } => job.bisect(&Builds::Git(range.clone())),
        Command::Bisect { history: Some(range), .. } => job.bisect(&Builds::History(range.clone())),
        Command::Bisect { binaries, .. } => job.bisect(&Builds::Binaries(binaries.clone())),
        Command::Study { .. } => job.study(),
        Command::Instrument { .. } => job.instrument(),
        Command::Train { from, shard, .. } => job.train_shard(from.as_deref(), *shard),
        Command::Merge { shards, .. } => job.merge(shards),
        Command::Optimize { .. } => job.optimize(),
        Command::Bench { from, .. } => job.judge(from.as_deref()),
        _ => return answer(args, &job, progress),
    }?;
    progress.finish();
    conclude(args, &record);
    Ok(0)
}

/// The commands that make no record of their own.
fn answer(args: &Args, job: &Job, progress: &Progress) -> Result<u8> {
    macro_rules! display {
        ($value:expr) => {{
            let value = $value;
            progress.finish();
            show(args, &value, &value.to_string());
        }};
    }
    let summarize = |record: Record| show(args, &record, &record.summary());
    let print = |text: &str| drop(std::io::stdout().write_all(text.as_bytes()));
    match &args.command {
        Command::Run { .. } => display!(job.plan()?),
        Command::History { action: HistoryAction::List, .. } => display!(job.history()?.list()?),
        Command::History { action: HistoryAction::Show { release }, .. } => {
            summarize(job.history()?.show(release)?)
        }
        Command::History { action: HistoryAction::Restore { release, folder }, .. } => {
            summarize(job.history()?.restore(release, folder)?)
        }
        Command::History { action: HistoryAction::Prune { keep }, .. } => {
            let removed = job.history()?.prune(*keep)?;
            show(args, &removed, &format!("Removed {} release(s).\n", removed.releases.len()));
        }
        Command::Profile(ProfileAction::Show { bundle }) => display!(ProfileSummary::read(bundle)?),
        Command::Profile(ProfileAction::Diff { old, new }) => display!(ProfileDiff::read(old, new)?),
        Command::Report { record } => summarize(job.report(record)?),
        Command::Generate { template, lines, seed } => print(&pgoforge::generate(template, *lines, *seed)?),
        Command::Doctor { install, .. } => {
            let diagnosis = job.doctor(*install)?;
            display!(&diagnosis);
            return Ok(if diagnosis.ready { 0 } else { TOOL_FAILED });
        }
        Command::Init { path, github, container, .. } => {
            let asked = [
                (*github, Scaffold::Workflow),
                (*container, Scaffold::Containerfile),
                ((!github && !container) || !path.join("pgoforge.toml").exists(), Scaffold::Recipe),
            ];
            let paths = asked
                .into_iter()
                .filter(|(wanted, _)| *wanted)
                .map(|(_, scaffold)| job.init(scaffold))
                .collect::<Result<Vec<_>>>()?;
            let next = if *github || *container {
                "Its comments say how to use it."
            } else {
                "Look over its workloads, then run `pgoforge run`."
            };
            show(
                args,
                &paths,
                &paths.iter().map(|path| format!("Wrote {}. {next}\n", path.display())).collect::<String>(),
            );
        }
        Command::Clean { .. } => job.clean()?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::command(), "pgoforge", &mut script);
            print(&String::from_utf8_lossy(&script));
        }
        Command::Man => drop(manual::write(Args::command(), &mut std::io::stdout())),
        Command::Schema => print(&pgoforge::recipe_schema()),
        _ => unreachable!("`obey` has the commands that make a record"),
    }
    Ok(0)
}

/// Under GitHub Actions the report also goes to the step's summary.
fn conclude(args: &Args, record: &Record) {
    show(args, record, &record.summary());
    if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) {
        let file = std::fs::File::options().append(true).create(true).open(&path);
        if let Err(cause) = file.and_then(|mut file| writeln!(file, "{}", record.to_markdown())) {
            let _ =
                writeln!(std::io::stderr(), "could not write the step summary {}: {cause}", path.display());
        }
    }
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
