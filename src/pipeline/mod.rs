//! The pipeline: from a subject's source to a published, proven variant. [`run`] tells the story.

mod advice;
mod background;
mod basis;
pub mod benchmark;
mod bundling;
mod candidates;
mod choices;
mod experience;
mod outcome;
mod plan;
mod preflight;
mod publish;
mod races;
mod recording;
mod rivals;
mod run;
mod select;
mod selection;
pub mod stages;
mod subject;
pub mod suggest;
mod trained;
mod training;
mod workspace;

pub use basis::Basis;
pub use plan::{Plan, PlannedStep};
pub use publish::LICENCES;
pub use run::{Goal, combination, run};
pub use subject::Subject;
pub use workspace::{RecipeSource, Settings, Workspace, require_timed};
