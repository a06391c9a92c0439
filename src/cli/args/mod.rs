//! The commands and their flags.

mod job;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use pgoforge::Shard;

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
failed; 4 the time limit was reached; 130 interrupted.";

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
    /// Stop cleanly after this long, such as 50min; the same command goes on from there
    #[arg(long, global = true, value_name = "TIME", value_parser = humantime::parse_duration)]
    time_limit: Option<std::time::Duration>,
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
        /// Take the profile and the factors from this bundle, in place of training
        #[arg(long, value_name = "BUNDLE")]
        profile_from: Option<PathBuf>,
        /// Print the plan and its commands, and build nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Pack the published result as a release archive, and check an unpacked copy
    Package {
        #[command(flatten)]
        place: Place,
        /// Move symbols and debug information to an archive of their own
        #[arg(long)]
        split_debug: bool,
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
    /// Hold binaries to a recipe's expectations between build modes
    Check {
        #[arg(required = true, value_name = "BIN")]
        binaries: Vec<PathBuf>,
        #[command(flatten)]
        timed: Timed,
    },
    /// Find how time and memory grow with the size of the input
    #[command(after_help = AFTER_HELP)]
    Scale {
        #[arg(required = true, value_name = "BIN")]
        binaries: Vec<PathBuf>,
        /// The values of {size}, and the lines of generated input [default: 256 to 262144, in steps of 4]
        #[arg(long, value_name = "N,N,...", value_delimiter = ',', value_parser = size)]
        sizes: Vec<u64>,
        #[command(flatten)]
        timed: Timed,
    },
    /// Find the build at which speed changed
    #[command(after_help = AFTER_HELP)]
    Bisect {
        /// The builds, the oldest first
        #[arg(value_name = "BIN", required_unless_present_any = ["git", "history"], conflicts_with_all = ["git", "history"])]
        binaries: Vec<PathBuf>,
        /// Build and search the commits of the recipe's source
        #[arg(long, value_name = "OLD..NEW", conflicts_with = "history")]
        git: Option<String>,
        /// Search the releases in the recipe's history
        #[arg(long, value_name = "OLD..NEW")]
        history: Option<Option<String>>,
        #[command(flatten)]
        timed: Timed,
    },
    /// Build the combinations of the recipe's factors, and find what each is worth
    Study {
        #[command(flatten)]
        project: Project,
    },
    /// Stage 1 of a run: build, and write instrumented.tar.gz
    Instrument {
        #[command(flatten)]
        project: Project,
    },
    /// Stage 2: run the training workloads, and write shard-I-of-N.tar.gz
    Train {
        #[command(flatten)]
        project: Project,
        /// What `instrument` wrote, or its folder [default: the out folder]
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// Run only this share of the work
        #[arg(long, value_name = "I/N", default_value = "1/1")]
        shard: Shard,
    },
    /// Stage 3: merge the shards, and write merged.tar.gz
    Merge {
        /// Shards, or folders that hold them [default: the out folder]
        #[arg(value_name = "SHARD")]
        shards: Vec<PathBuf>,
        #[command(flatten)]
        recipe: NamedRecipe,
        #[command(flatten)]
        work: Work,
    },
    /// Stage 4: build with the profile, choose the factors, and write optimized.tar.gz
    Optimize {
        #[command(flatten)]
        project: Project,
        /// What `merge` wrote, or its folder [default: the out folder]
        #[arg(long, value_name = "BUNDLE")]
        profile_from: Option<PathBuf>,
    },
    /// Stage 5: check and time the held-out workloads, and publish
    Bench {
        #[command(flatten)]
        project: Project,
        /// What `optimize` wrote, or its folder [default: the out folder]
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
    },
    /// List, show, restore and prune the releases that were kept
    History {
        #[command(subcommand)]
        action: HistoryAction,
        #[command(flatten)]
        recipe: NamedRecipe,
    },
    /// Look into bundles
    #[command(subcommand)]
    Profile(ProfileAction),
    /// Draw report.html and report.md again from a record
    Report {
        /// A report.json, or its folder. The reports go beside it, or to --out
        record: PathBuf,
    },
    /// Print a source file from a template
    Generate {
        /// A built-in template's name, or a template file
        template: String,
        #[arg(long, value_name = "N", default_value = "1024", value_parser = size)]
        lines: u64,
        #[arg(long, value_name = "N", default_value_t = 1)]
        seed: u64,
    },
    /// Check the tools that a project needs, and say how to install those that are missing
    Doctor {
        #[command(flatten)]
        project: Project,
        /// Install what is missing
        #[arg(long)]
        install: bool,
    },
    /// Write a commented recipe, a release workflow or a Containerfile
    Init {
        /// The project's folder
        #[arg(default_value = ".")]
        path: PathBuf,
        #[command(flatten)]
        work: Work,
        /// Write a GitHub Actions workflow with sharded training
        #[arg(long)]
        github: bool,
        /// Write a multi-stage Containerfile
        #[arg(long)]
        container: bool,
    },
    /// Remove what pgoforge made, and nothing else
    Clean {
        #[command(flatten)]
        place: Place,
    },
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    /// Print the recipe's JSON schema
    Schema,
}

#[derive(Subcommand)]
pub enum HistoryAction {
    /// List the releases, the oldest first
    List,
    /// Print the summary of a release's run
    Show {
        /// Its name, the start of its id or revision, or `last`
        release: String,
    },
    /// Publish a release again, in a folder
    Restore { release: String, folder: PathBuf },
    /// Remove the older releases
    Prune {
        /// How many of each subject's latest releases stay
        #[arg(long, value_name = "N")]
        keep: usize,
    },
}

#[derive(Subcommand)]
pub enum ProfileAction {
    /// Print what a bundle was made from, and its hottest functions
    Show { bundle: PathBuf },
    /// Print how far two bundles overlap, and the functions that moved most
    Diff { old: PathBuf, new: PathBuf },
}

#[derive(clap::Args)]
pub struct Place {
    /// A recipe or a project folder
    #[arg(default_value = ".", conflicts_with = "builtin")]
    path: PathBuf,
    /// Use a recipe that comes with pgoforge
    #[arg(long, value_name = "NAME")]
    builtin: Option<String>,
}

#[derive(clap::Args)]
pub struct NamedRecipe {
    /// Take the workloads and the settings from this recipe or project folder
    #[arg(long, global = true, value_name = "PATH", conflicts_with = "builtin")]
    recipe: Option<PathBuf>,
    /// Take them from a recipe that comes with pgoforge
    #[arg(long, global = true, value_name = "NAME")]
    builtin: Option<String>,
}

#[derive(clap::Args)]
pub struct Project {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    work: Work,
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
    /// Build for another machine, such as aarch64-linux-gnu
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// What runs its programs [default: Cargo's runner, or else qemu-user]
    #[arg(long, value_name = "CMD")]
    runner: Option<String>,
}

/// What to time, for binaries that are already built.
#[derive(clap::Args)]
pub struct Timed {
    /// A command to time
    #[arg(long, value_name = "CMD")]
    bench: Vec<String>,
    /// A command that prints the {input} of --bench, for {size} and {seed}
    #[arg(long, value_name = "CMD", requires = "bench", conflicts_with = "template")]
    generate: Option<String>,
    /// The ending of the files that --generate prints, such as c
    #[arg(long, value_name = "EXT", requires = "generate")]
    extension: Option<String>,
    /// Make the {input} of --bench from this template
    #[arg(long, value_name = "NAME", requires = "bench")]
    template: Option<String>,
    /// The size of generated input, outside `scale`
    #[arg(long, value_name = "N", default_value = "4096", value_parser = size)]
    lines: u64,
    /// Time only this workload of the recipe, which may be a training one
    #[arg(long, value_name = "NAME")]
    workload: Vec<String>,
    #[command(flatten)]
    recipe: NamedRecipe,
}

/// `4096` or `4k`.
fn size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_lowercase();
    let (digits, unit) = text.strip_suffix('k').map_or((&*text, 1), |digits| (digits, 1024));
    digits
        .parse::<u64>()
        .ok()
        .and_then(|number| number.checked_mul(unit))
        .ok_or("write a whole number, such as 4096 or 4k".into())
}
