//! The counts that training made and the profile lacks, and what to tell the user about them.

use serde::{Deserialize, Serialize};

const UNSAVED_REMEDY: &str = "A process cannot save its counts if it gets SIGKILL, overflows its stack, outlives \
    the workload's command, is started as a user who cannot reach the work folder, or is ended or replaced by \
    code that pgoforge did not link. Let it exit, or stop it with SIGTERM.";

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Losses {
    /// The raw files that were damaged, and left out.
    pub damaged: usize,
    /// The instrumented processes that started.
    pub started: u64,
    /// Those of them that never wrote their counts.
    pub unsaved: u64,
    /// Processes that could not learn where their counts go. They may be another workload's, which ran meanwhile.
    pub unclaimed: u64,
}

impl Losses {
    /// For the report.
    pub fn notes(&self, workload: &str) -> Vec<String> {
        let Self { damaged, unsaved, unclaimed, .. } = *self;
        let notes = [
            (damaged > 0).then(|| format!("Workload `{workload}` lost {damaged} damaged raw profile(s).")),
            (unsaved > 0 && !self.are_most()).then(|| format!("In {}", self.unsaved(workload))),
            (unclaimed > 0).then(|| {
                format!(
                    "While workload `{workload}` ran, {unclaimed} process(es) started with a cleared environment, \
                     and their counts were lost. Pass on LLVM_PROFILE_FILE and GCOV_PREFIX."
                )
            }),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Why the training gate fails, if it does, for a workload that left `total` counts.
    pub fn fault(&self, workload: &str, total: u64) -> Option<String> {
        if self.are_most() {
            return Some(format!("in {}", self.unsaved(workload)));
        }
        (total == 0).then(|| {
            format!(
                "workload `{workload}` left no counts from the instrumented program. It must run `{{bin}}`, keep its \
                 environment, and not end it with SIGKILL. Of Cargo's tests, only those that start the built binary \
                 can train."
            )
        })
    }

    pub(super) fn are_most(&self) -> bool {
        self.unsaved * 2 > self.started
    }

    fn unsaved(&self, workload: &str) -> String {
        let Self { started, unsaved, .. } = self;
        format!(
            "workload `{workload}`, {unsaved} of {started} processes never wrote their counts. {UNSAVED_REMEDY}"
        )
    }
}
