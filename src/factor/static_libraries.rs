//! Linking statically the libraries that the recipe names.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use super::kind::{Choice, Effect, Factor, FinalBuild, INVASIVE, Notice, Offer, Program, Unfit, c_compiler};
use crate::builder::Project;
use crate::error::{Result, survivable};
use crate::process::Cmd;
use crate::recipe::{Optimize, Recipe};
use crate::store::files;

const KEY: &str = "static-libraries";

struct StaticLibraries;

pub(super) fn offer(optimize: &Optimize) -> Offer {
    Offer::of((KEY, "off"), "static libraries", [(StaticLibraries, optimize.static_libraries)])
}

impl fmt::Display for StaticLibraries {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(KEY)
    }
}

/// For each library's name, the words that link it statically, with each archive named by its path.
fn words(build: &FinalBuild<'_>) -> Result<BTreeMap<String, Vec<String>>> {
    let usual = build.folder.library_folders(c_compiler(build.project)?)?;
    let each = build.recipe.optimize.static_links.iter().map(|(name, command)| {
        let printed = Cmd::from_words(command.words()).folder(&build.recipe.folder).read()?;
        let given = printed.split_whitespace().filter_map(|word| word.strip_prefix("-L")).map(PathBuf::from);
        let folders: Vec<_> = given.chain(usual.iter().cloned()).collect();
        let mut is_static = false;
        let resolve = |word: &str| {
            is_static = word.contains("-Bstatic") || is_static && !word.contains("-Bdynamic");
            let endings = if is_static { &["a"][..] } else { &["so", "a"] };
            let spellings: Vec<_> = match word.strip_prefix("-l") {
                Some(exact) if exact.starts_with(':') => vec![exact[1..].into()],
                name => name
                    .iter()
                    .flat_map(|name| endings.iter().map(move |end| format!("lib{name}.{end}")))
                    .collect(),
            };
            let mut found = folders.iter().flat_map(|folder| spellings.iter().map(|name| folder.join(name)));
            found
                .find(|file| file.is_file())
                .map(files::text_of)
                .filter(|file| is_archive(&file))
                .unwrap_or(word.into())
        };
        Ok((name.clone(), printed.split_whitespace().map(resolve).collect()))
    });
    each.collect()
}

fn is_archive(word: &&String) -> bool {
    word.ends_with(".a") && !word.starts_with('-')
}

/// The licence of an archive, with a name for it: its Debian package's, or one that lies beside it or above it.
fn notice(archive: &Path, owners: &str) -> Option<Notice> {
    let real = files::real_path(archive).ok()?;
    let owner =
        owners.lines().find_map(|line| line.strip_suffix(&*files::text_of(&real))?.split([':', ',']).next());
    let packaged = owner
        .map(|package| (package.to_string(), Path::new("/usr/share/doc").join(package).join("copyright")));
    let is_licence = |file: &PathBuf| {
        ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT"]
            .iter()
            .any(|start| files::name_of(file).to_uppercase().starts_with(start))
    };
    let nearby = || real.ancestors().skip(1).take(2).flat_map(files::list).flatten().find(is_licence);
    let found = packaged
        .filter(|(_, file)| file.is_file())
        .or_else(|| Some((files::text_of(real.file_stem()?), nearby()?)));
    found.and_then(|(name, file)| Some((format!("{name}.txt"), files::real_path(&file).ok()?)))
}

/// Each archive in `words`, and its notice.
fn notices(words: &BTreeMap<String, Vec<String>>) -> Result<Vec<(PathBuf, Option<Notice>)>> {
    let archives = words.values().flatten().filter(is_archive).map(|word| files::real_path(word.as_ref()));
    let archives = archives.collect::<Result<BTreeSet<_>>>()?;
    // It fails if any file has no package, and still names the others'.
    let ask = Cmd::new("sh").args(["-c", r#"dpkg-query --search "$@" || true"#, "-"]).args(&archives);
    let owners = survivable(ask.read())?.unwrap_or_default();
    Ok(archives.into_iter().map(|archive| (archive.clone(), notice(&archive, &owners))).collect())
}

impl Factor for StaticLibraries {
    fn risk(&self) -> f64 {
        INVASIVE
    }

    fn concerns(&self, recipe: &Recipe, _: &Project, _: Option<&Path>) -> bool {
        !recipe.optimize.static_links.is_empty()
    }

    fn precondition(&self, build: &FinalBuild<'_>, program: &Program<'_>) -> Result<Option<Unfit>> {
        if !build.recipe.optimize.static_links.keys().any(|name| program.link.has_word(&format!("-l{name}")))
        {
            return Unfit::unless(false, "its link has none of the libraries in `optimize.static-links`");
        }
        let unknown = notices(&words(build)?)?.into_iter().find(|(_, notice)| notice.is_none());
        Ok(unknown.map(|(archive, _)| {
            Unfit::Unproven(format!("no licence was found to ship with {}", archive.display()))
        }))
    }

    fn apply(
        &self,
        build: &FinalBuild<'_>,
        programs: &[Program<'_>],
        _: &[Choice],
        effect: &mut Effect,
    ) -> Result<()> {
        let words = words(build)?;
        // With all their symbols exported, the program would keep the whole of each library. The project's
        // own archives keep their exports.
        let archives = words.values().flatten().filter(is_archive);
        let hidden: Vec<_> = archives
            .map(|archive| format!("-Wl,--exclude-libs,{}", files::name_of(archive.as_ref())))
            .collect();
        effect.edit_each(programs, |edit| {
            edit.static_libraries.clone_from(&words);
            edit.flags.extend(hidden.iter().cloned().chain(["-Wl,--gc-sections".into()]));
        });
        effect
            .notices
            .extend(notices(&words)?.into_iter().filter_map(|(_, notice)| notice).collect::<BTreeSet<_>>());
        Ok(())
    }
}
