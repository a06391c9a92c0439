//! A run's stages, as methods. Each takes the archive of the one before, by default from the out folder.

use std::path::{Path, PathBuf};

use super::Job;
use crate::error::Result;
use crate::pipeline::stages::{self, Shard};
use crate::pipeline::{self, Goal};
use crate::recipe::Recipe;
use crate::record::Record;

impl Job {
    /// Builds the generic and the instrumented variant, and writes `instrumented.tar.gz`.
    pub fn instrument(&self) -> Result<Record> {
        self.run_until("instrument", Goal::Instrumented)
    }

    /// Runs one share of the training work, and writes `shard-I-of-N.tar.gz`.
    pub fn train_shard(&self, instrumented: Option<&Path>, shard: Shard) -> Result<Record> {
        self.recorded("train", |workspace, record| {
            stages::train(workspace, instrumented.unwrap_or(&workspace.out.folder), shard, record)
        })
    }

    /// Merges shards, or those in folders, and writes the bundle `merged.tar.gz`.
    pub fn merge(&self, shards: &[PathBuf]) -> Result<Record> {
        let mut job = self.clone();
        job.0.given = shards.into();
        job.recorded("merge", |workspace, record| {
            let out = [workspace.out.folder.clone()];
            stages::merge(workspace, if shards.is_empty() { &out } else { shards }, record)
        })
    }

    /// Builds with the bundle of [`Job::profile_from`], chooses the factors, and writes `optimized.tar.gz`.
    pub fn optimize(&self) -> Result<Record> {
        let mut job = self.clone();
        let given = job.0.profile_from.take();
        let merged = |folder: &Path| folder.join(crate::profile::bundle::MERGED);
        job.0.profile_from = Some(match given {
            None => merged(&job.0.locate()?.2.folder),
            Some(given) => Some(merged(&given)).filter(|file| file.exists()).unwrap_or(given),
        });
        job.run_until("optimize", Goal::Optimized)
    }

    /// The `bench` stage: checks and times the held-out workloads, and publishes as [`Job::run`] does.
    pub fn judge(&self, optimized: Option<&Path>) -> Result<Record> {
        self.recorded("bench", |workspace, record| {
            stages::bench(workspace, optimized.unwrap_or(&workspace.out.folder), record)
        })
    }

    /// The held-out inputs need not be there, so that a change to them repeats no build.
    fn run_until(&self, command: &str, goal: Goal) -> Result<Record> {
        let without_held_out = |recipe: &mut Recipe| (recipe.bench, recipe.gate.against) = (Vec::new(), None);
        self.recorded_after(command, without_held_out, |workspace, record| {
            stages::check(workspace, goal == Goal::Instrumented)?;
            pipeline::run(workspace, goal, record)
        })
    }
}
