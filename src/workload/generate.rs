//! A workload's generated inputs, from a template or a command.

use std::path::{Path, PathBuf};

use super::template::Template;
use crate::error::{At, Result};
use crate::process::{Cmd, Limits, check_interrupt, cores, spread};
use crate::recipe::{CommandLine, Generate, Places, Role, WorkloadSpec};
use crate::record::Volume;
use crate::store::{Digest, Key, Store, files};

/// Training takes even seeds and the benchmark odd ones, so the two never share a file.
fn seed(role: Role, number: u32) -> u64 {
    u64::from(number) << 1 | u64::from(role == Role::Bench)
}

/// A benchmark cycles through enough files that the branch predictor cannot learn one.
fn file_count(role: Role, lines: u64) -> u32 {
    match role {
        Role::Train => 2,
        Role::Bench => ((256 << 10) / lines.max(1)).clamp(8, 1024) as u32,
    }
}

/// Files that all hold the same work.
#[derive(Default)]
pub(super) struct Generated {
    pub files: Vec<PathBuf>,
    /// The size of the first.
    pub volume: Option<Volume>,
    /// Of a command's files. A template's are told apart by their paths.
    pub digest: Option<Digest>,
}

pub(super) fn files(
    spec: &WorkloadSpec,
    generate: &Generate,
    places: &Places,
    store: &Store,
) -> Result<Generated> {
    let origin = spec.origin.at("generate");
    let lines =
        generate.lines.ok_or_else(|| origin.error("give `lines`; only `pgoforge scale` sets them itself"))?;
    // A command takes far longer to start than a template.
    let usual = file_count(spec.role, lines).min(if generate.command.is_some() { 32 } else { u32::MAX });
    let seeds: Vec<_> = (0..generate.files.unwrap_or(usual)).map(|number| seed(spec.role, number)).collect();
    let template = generate.template.as_ref();
    let template =
        template.map(|name| Template::find(name, &spec.folder, &origin.at("template"))).transpose()?;
    let extension = generate.extension.as_ref().or(template.as_ref().map(|template| &template.extension));
    let extension = extension.cloned();
    let name = |number: usize| {
        PathBuf::from(format!("input{number}"))
            .with_extension(extension.as_ref().map_or("", |end| end.trim_start_matches('.')))
    };

    let words = generate.command.as_ref().map(|command| places.fill_words(command.words()));
    let key =
        Key::new("generate").with(&template).with(generate).with(&seeds).with(&words).with(&spec.folder);
    let make = |folder: &Path| {
        // Each thread compiles the template once, and takes every so-manieth file.
        let threads = cores().min(seeds.len());
        spread(threads, threads, |thread| {
            let generator = template.as_ref().map(Template::generator).transpose()?;
            for (number, seed) in seeds.iter().enumerate().skip(thread).step_by(threads) {
                check_interrupt()?;
                let file = folder.join(name(number));
                match (&generator, &generate.command) {
                    (Some(generator), _) => files::write(&file, generator.file(lines, *seed)?)?,
                    (_, Some(command)) => print(spec, command, places, (lines, *seed), &file)?,
                    (None, None) => unreachable!("checked with the recipe"),
                }
            }
            Ok(())
        })?;
        let digest = words.as_ref().map(|_| Digest::of_tree(folder)).transpose()?;
        Ok((super::template::volume(&files::read(&folder.join(name(0)))?, template.as_ref())?, digest))
    };
    // No key can cover all that a command reads, so it runs each time.
    let step = if words.is_some() { store.current_step(key, make) } else { store.quiet_step(key, make) }?;
    let (volume, digest) = step.facts;
    Ok(Generated {
        files: (0..seeds.len()).map(|number| step.folder.join(name(number))).collect(),
        volume: template.is_none_or(|own| own.has_length()).then_some(volume),
        digest,
    })
}

fn print(
    spec: &WorkloadSpec,
    command: &CommandLine,
    places: &Places,
    at: (u64, u64),
    file: &Path,
) -> Result<()> {
    let places = places.clone().with("size", at.0.to_string()).with("seed", at.1.to_string());
    let blame = |message| spec.origin.at("generate.command").error(message);
    command.words().iter().try_for_each(|word| places.check(word)).map_err(blame)?;
    let limits = Limits { time: Some(spec.timeout.0), memory: None, output: Some(super::run::MOST_OUTPUT) };
    let cmd = Cmd::from_words(places.fill_words(command.words())).folder(&spec.folder).limits(limits);
    let mut printed = cmd.output(None).map_err(|error| error.during("could not generate the input"))?;
    let mut kept = std::fs::File::create(file).at("create", file)?;
    match std::io::copy(&mut printed, &mut kept).at("write", file)? {
        0 => Err(blame("this printed nothing; it must print a source file".into())),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn training_and_held_out_seeds_never_meet() {
        let trained: std::collections::HashSet<_> =
            (0..10_000).map(|number| seed(Role::Train, number)).collect();
        assert!((0..10_000).all(|number| !trained.contains(&seed(Role::Bench, number))));
        assert_eq!([256, 4096, 262_144].map(|lines| file_count(Role::Bench, lines)), [1024, 64, 8]);
    }
}
