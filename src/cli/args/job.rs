//! The job that a command's flags describe.

use pgoforge::Job;

use super::{Args, Command, NamedRecipe, Place, Timed, Work};

/// A `--set` whose value stays text, whatever it looks like.
fn setting(key: &str, text: &str) -> String {
    format!("{key}={}", toml::Value::from(text))
}

impl Place {
    fn job(&self) -> Job {
        self.builtin.as_ref().map_or_else(|| Job::new(&self.path), Job::builtin)
    }
}

impl NamedRecipe {
    fn job(&self) -> Option<Job> {
        self.builtin.as_ref().map(Job::builtin).or(self.recipe.as_ref().map(Job::new))
    }
}

impl Work {
    fn add_to(&self, job: Job) -> Job {
        let job = self.train.iter().fold(job, Job::train);
        let job = self.bin.iter().fold(self.bench.iter().fold(job, Job::bench), Job::bin);
        let settings = [("build.target", &self.target), ("build.runner", &self.runner)];
        settings.into_iter().filter_map(|(key, text)| Some(setting(key, text.as_ref()?))).fold(job, Job::set)
    }
}

impl Timed {
    fn job(&self, otherwise: Job) -> Job {
        let job = self.bench.iter().fold(self.recipe.job().unwrap_or(otherwise), Job::bench);
        let job = self.workload.iter().fold(job, Job::workload);
        match (&self.generate, &self.template) {
            (Some(command), _) => job.input_from_command(command, self.extension.as_deref(), self.lines),
            (None, Some(template)) => job.input_from_template(template, self.lines),
            (None, None) => job,
        }
    }
}

impl Args {
    pub fn job(&self) -> Job {
        let here = || Job::new(".");
        let job = match &self.command {
            Command::Run { project, profile_from, .. } | Command::Optimize { project, profile_from } => {
                profile_from.iter().fold(project.work.add_to(project.place.job()), Job::profile_from)
            }
            Command::Study { project }
            | Command::Instrument { project }
            | Command::Train { project, .. }
            | Command::Bench { project, .. }
            | Command::Doctor { project, .. } => project.work.add_to(project.place.job()),
            Command::Package { place, split_debug: true } => place.job().set("package.split-debug=true"),
            Command::Package { place, .. } | Command::Clean { place } => place.job(),
            Command::Compare { timed, .. } => timed.job(Job::default()),
            Command::Check { timed, .. } => timed.job(here()),
            Command::Scale { timed, sizes, .. } if sizes.is_empty() => timed.job(Job::default()),
            Command::Scale { timed, sizes, .. } => {
                timed.job(Job::default()).set(format!("scale.sizes={sizes:?}"))
            }
            Command::Bisect { timed, binaries, .. } => {
                timed.job(if binaries.is_empty() { here() } else { Job::default() })
            }
            Command::Merge { recipe, work, .. } => work.add_to(recipe.job().unwrap_or_else(here)),
            Command::History { recipe, .. } => recipe.job().unwrap_or_else(here),
            Command::Init { path, work, .. } => work.add_to(Job::new(path)),
            _ => Job::default(),
        };
        let job = self
            .common
            .time_limit
            .into_iter()
            .fold(self.common.set.iter().fold(job, Job::set), Job::time_limit);
        self.common.work_dir.iter().fold(self.common.out.iter().fold(job, Job::out), Job::work_dir)
    }
}
