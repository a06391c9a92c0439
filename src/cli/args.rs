//! The commands and their flags.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use pgoforge::Job;

/// Builds a compiler with PGO and LTO, and proves that the result is faster and still right.
#[derive(Parser)]
#[command(name = "pgoforge", version, after_help = AFTER_HELP)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

const AFTER_HELP: &str = "\
A CMD is split as a shell splits words, and runs with no shell. In it, {bin} is the program
and {out} is an empty folder whose files count as output.

Exit status: 0 done; 1 a gate failed; 2 bad usage or recipe; 3 a tool, build or workload
failed; 130 interrupted.";

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Common {
    /// Where results go [default: dist/ in the work folder]
    #[arg(long, global = true, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where builds and logs go [default: pgoforge/ in Cargo's target folder, or else .pgoforge/]
    #[arg(long, global = true, value_name = "DIR")]
    work_dir: Option<PathBuf>,
    /// Override a recipe key, such as optimize.allocator=system
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Print the record, and nothing else, on standard output
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Build, train, optimize, check, benchmark and publish a program
    #[command(after_help = AFTER_HELP)]
    Run {
        #[command(flatten)]
        project: Project,
        #[command(flatten)]
        work: Work,
        /// Print the plan and its commands, and build nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Time binaries against each other in paired runs
    #[command(after_help = AFTER_HELP)]
    Compare {
        /// The binary that the others are measured against
        baseline: PathBuf,
        #[arg(required = true, value_name = "CANDIDATE")]
        candidates: Vec<PathBuf>,
        #[command(flatten)]
        timed: Timed,
    },
    /// Check the tools that a project needs, and say how to install those that are missing
    Doctor {
        #[command(flatten)]
        project: Project,
        /// Install what is missing
        #[arg(long)]
        install: bool,
    },
    /// Write a commented recipe
    Init {
        /// The project's folder
        #[arg(default_value = ".")]
        path: PathBuf,
        #[command(flatten)]
        work: Work,
    },
    /// Remove what pgoforge made, and nothing else
    Clean {
        #[command(flatten)]
        project: Project,
    },
}

#[derive(clap::Args)]
pub struct Project {
    /// A recipe or a project folder
    #[arg(default_value = ".", conflicts_with = "builtin")]
    path: PathBuf,
    /// Use a recipe that comes with pgoforge
    #[arg(long, value_name = "NAME")]
    builtin: Option<String>,
}

#[derive(clap::Args)]
pub struct Work {
    /// A command to train on, in place of the recipe's
    #[arg(long, value_name = "CMD")]
    train: Vec<String>,
    /// A held-out command to judge by, in place of the recipe's
    #[arg(long, value_name = "CMD")]
    bench: Vec<String>,
    /// A Cargo binary's name, or the built file's path inside the build tree
    #[arg(long, value_name = "NAME")]
    bin: Vec<String>,
}

/// What to time, for binaries that are already built.
#[derive(clap::Args)]
pub struct Timed {
    /// A command to time
    #[arg(long, value_name = "CMD")]
    bench: Vec<String>,
    /// Time only this workload of the recipe, which may be a training one
    #[arg(long, value_name = "NAME")]
    workload: Vec<String>,
    /// Take the held-out workloads and the settings from this recipe
    #[arg(long, value_name = "PATH", conflicts_with = "builtin")]
    recipe: Option<PathBuf>,
    /// Take them from a recipe that comes with pgoforge
    #[arg(long, value_name = "NAME")]
    builtin: Option<String>,
}

impl Project {
    fn job(&self) -> Job {
        self.builtin.as_ref().map_or_else(|| Job::new(&self.path), Job::builtin)
    }
}

impl Work {
    fn add_to(&self, job: Job) -> Job {
        let job = self.train.iter().fold(job, Job::train);
        self.bin.iter().fold(self.bench.iter().fold(job, Job::bench), Job::bin)
    }
}

impl Timed {
    fn job(&self) -> Job {
        let job = self.builtin.as_ref().map(Job::builtin).or(self.recipe.as_ref().map(Job::new));
        self.workload.iter().fold(self.bench.iter().fold(job.unwrap_or_default(), Job::bench), Job::workload)
    }
}

impl Args {
    pub fn job(&self) -> Job {
        let job = match &self.command {
            Command::Run { project, work, .. } => work.add_to(project.job()),
            Command::Compare { timed, .. } => timed.job(),
            Command::Doctor { project, .. } | Command::Clean { project } => project.job(),
            Command::Init { path, work } => work.add_to(Job::new(path)),
        };
        let job = self.common.set.iter().fold(job, Job::set);
        self.common.work_dir.iter().fold(self.common.out.iter().fold(job, Job::out), Job::work_dir)
    }
}
