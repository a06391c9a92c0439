//! What training has seen. Held-out work that also trains is not held out.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::store::{Digest, Key, files};
use crate::workload::Workload;

/// It knows a file by its name and contents, so it holds in another folder and on another machine.
#[derive(Default, Deserialize, Serialize)]
pub struct Trained {
    runs: BTreeSet<Digest>,
    files: BTreeSet<Digest>,
}

impl Trained {
    pub fn on(training: &[Workload]) -> Self {
        Self {
            runs: training.iter().flat_map(runs).collect(),
            files: training.iter().flat_map(read).collect(),
        }
    }

    /// A note for the report, if some of `held_out` is training work.
    pub fn flatters(&self, held_out: &[Workload]) -> Option<String> {
        // Some files, such as a prelude or a script around the program, are rightly shared.
        let reads_nothing_new = |workload: &Workload| {
            let spec = &workload.spec;
            let is_direct = spec.run.words()[0].starts_with("{bin") && spec.generate.is_none();
            is_direct && !workload.files.is_empty() && read(workload).all(|file| self.files.contains(&file))
        };
        let seen = held_out.iter().filter(|workload| {
            reads_nothing_new(workload) || runs(workload).iter().any(|run| self.runs.contains(run))
        });
        let names: Vec<_> = seen.map(|workload| format!("`{}`", workload.name())).collect();
        (!names.is_empty()).then(|| {
            format!("The figures for {} come from training input, and flatter the result.", names.join(", "))
        })
    }
}

fn mark((file, contents): (&impl AsRef<Path>, &Digest)) -> Digest {
    Key::new("file").with(&files::name_of(file.as_ref())).with(contents).digest()
}

fn read(workload: &Workload) -> impl Iterator<Item = Digest> {
    workload.files.iter().map(mark)
}

/// Its inputs, or for want of any its command. Generated inputs are left out, as their seeds never meet.
fn runs(workload: &Workload) -> Vec<Digest> {
    let spec = &workload.spec;
    match &workload.cases[0].input {
        None => vec![Key::new("command").with(&spec.run).with(&spec.stdin).with(&spec.env).digest()],
        Some(_) => {
            let inputs = workload.cases.iter().flat_map(|case| &case.input);
            inputs.flat_map(|input| workload.files.get_key_value(input)).map(mark).collect()
        }
    }
}
