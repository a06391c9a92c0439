//! All that can be found wrong with a run before anything is built.

use super::subject::Subject;
use super::workspace::Workspace;
use super::{benchmark, choices};
use crate::builder::Project;
use crate::error::{Result, usage};
use crate::profile::bundle::{self, Manifest};
use crate::recipe::CompilerKind;
use crate::record::Record;
use crate::toolchain::{Missing, Toolchain};

/// Gives the toolchain that the run would use.
pub fn check(workspace: &Workspace, subject: &Subject<'_>, record: &mut Record) -> Result<Toolchain> {
    let (project, bundle) = (subject.builder.project(), subject.bundle.as_ref());
    if bundle.is_none() || subject.races() {
        workspace.require_training()?;
    } else if subject.workloads.all().is_empty() {
        return Err(usage!(
            "there is nothing to check the result with; give a command, as in --bench '{{bin}} input.txt'"
        ));
    }
    workspace.check_out_folder(&[&project.programs[..], &[bundle::FILE_NAME.into()]].concat())?;
    let toolchain = toolchain(subject, bundle.map(|bundle| &bundle.manifest), None)?;
    choices::named(&subject.recipe, bundle)
        .iter()
        .try_for_each(|choice| choice.factor.check_tools(project))?;
    workspace.check_publishing(&project.programs)?;
    record.tools.clone_from(&project.tools);
    record.subject = Some(subject.facts(&project.programs));
    if !project.programs.is_empty() {
        benchmark::earlier_release(workspace, &mut record.clone())?;
    }
    Ok(toolchain)
}

/// The best toolchain that works here, and can apply counts that were `made` so. `used` is the C compiler
/// that the project's own build was seen to call.
pub fn toolchain(
    subject: &Subject<'_>,
    made: Option<&Manifest>,
    used: Option<&[String]>,
) -> Result<Toolchain> {
    let mut optimize = subject.recipe.optimize.clone();
    // A bundle names its compiler as a recipe would.
    let bundled = made
        .filter(|_| optimize.compiler.kind == CompilerKind::Auto)
        .and_then(|made| made.toolchain.parse().ok());
    let mut survey = subject.builder.survey(&optimize, used, subject.store)?;
    if let Some(compiler) = bundled
        .filter(|_| survey.usable.iter().all(|own| Some(&own.label) != made.map(|made| &made.toolchain)))
    {
        optimize.compiler = compiler;
        survey.usable.splice(..0, subject.builder.survey(&optimize, used, subject.store)?.usable);
    }
    if survey.usable.is_empty() {
        return Err(survey
            .missing
            .into_iter()
            .next()
            .map_or_else(|| usage!("no compiler fits this recipe"), Missing::into_error));
    }
    match made {
        Some(made) => fitting(made, subject.builder.project(), &survey.usable),
        None => Ok(survey.usable.remove(0)),
    }
}

/// The one of `usable` that can apply counts which were made as `made` says.
fn fitting(made: &Manifest, project: &Project, usable: &[Toolchain]) -> Result<Toolchain> {
    let system = project.system.to_string();
    let refuse = |then: &str, now: &str, remedy: &str| {
        usage!("the profile was made with {then}, and this build would use {now}\n{remedy}, or train again.")
    };
    if made.subject.system != system {
        return Err(refuse(&made.subject.system, &system, "Use it with the project that it was made from"));
    }
    // Each release of rustc names its symbols differently.
    if let (Some(then), Some(now)) = (made.tools.get("rustc"), project.tools.get("rustc"))
        && then != now
    {
        return Err(refuse(&format!("rustc {then}"), &format!("rustc {now}"), "Use the same rustc"));
    }
    let reads = || usable.iter().filter(|toolchain| toolchain.profile_kind() == made.profiler);
    reads().find(|toolchain| toolchain.label == made.toolchain).or(reads().next()).cloned().ok_or_else(|| {
        let here: Vec<_> =
            usable.iter().map(|own| format!("{} ({})", own.label, own.profile_kind())).collect();
        let then = format!("{} ({})", made.toolchain, made.profiler);
        refuse(&then, &here.join(" or "), "Install that compiler and name it in `optimize.compiler`")
    })
}
