//! Debian source packages, through the machine's apt settings but with lists of our own.

use std::path::Path;

use super::Source;
use super::fetch::{DEADLINE, fetched};
use crate::error::{Result, failed, survivable};
use crate::process::Cmd;
use crate::store::{Key, Store, files};

/// `name` may be `PACKAGE=VERSION`.
pub(super) fn source(name: &str, store: &Store) -> Result<Source> {
    let package = name.split('=').next().unwrap_or(name);
    let source = fetched(format!("Debian's {name}"), Key::new("debian").with(name), store, |scratch, _| {
        let state = scratch.join("apt");
        write_source_lists(&state)?;
        let apt = Cmd::new("apt-get").folder(scratch).deadline(DEADLINE).args(private_state(&state));
        // A third party's repository may have no sources; what counts is whether `source` works.
        let updated = apt.clone().args(["update", "-q"]).read();
        survivable(apt.args(["source", "-q", name]).read())?.map_err(|failure| {
            let causes: Vec<_> = failure.lines().filter_map(|line| line.strip_prefix("  | E: ")).collect();
            let error =
                if causes.is_empty() { failed!("{failure}") } else { failed!("{}", causes.join("; ")) };
            match updated {
                Ok(_) => error,
                Err(cause) => {
                    error.advise(format!("Before that, apt could not read all of its lists: {cause}"))
                }
            }
        })?;
        let entries = files::list(scratch)?;
        let tree = entries.iter().find(|entry| entry.join("debian").is_dir());
        let tree = tree.ok_or_else(|| failed!("apt did not unpack it; install Debian's `dpkg-dev`"))?;
        let version = files::name_of(tree).strip_prefix(package).map(String::from);
        Ok((tree.clone(), version.map(|version| version.trim_start_matches('-').into())))
    })?;
    // The whole version, with Debian's revision, is what can be asked for again.
    let changes = files::read(&source.root.join("debian/changelog"))?;
    let version = String::from_utf8_lossy(&changes).split(['(', ')']).nth(1).unwrap_or_default().to_string();
    Ok(Source { label: format!("Debian's {package}={version}"), ..source })
}

fn private_state(state: &Path) -> Vec<String> {
    let state = state.display();
    let options = [
        format!("Dir::Etc::SourceList={state}/none.list"),
        format!("Dir::Etc::SourceParts={state}/sources"),
        format!("Dir::State::Lists={state}/lists"),
        format!("Dir::Cache={state}/cache"),
        "Acquire::Retries=1".into(),
    ];
    options.into_iter().flat_map(|option| ["-o".into(), option]).collect()
}

/// Copies each of the machine's lists with its binary repositories turned into source ones.
fn write_source_lists(state: &Path) -> Result<()> {
    let ask = ["shell", "LIST", "Dir::Etc::SourceList/f", "PARTS", "Dir::Etc::SourceParts/d"];
    let answer =
        Cmd::new("apt-config").args(ask).read().map_err(|error| error.advise("Debian sources need apt."))?;
    let words = shell_words::split(&answer).unwrap_or_default();
    let value = |name: &str| Path::new(words.iter().find_map(|word| word.strip_prefix(name)).unwrap_or(""));
    files::create_folder(&state.join("lists/partial"))?;
    files::create_folder(&state.join("cache"))?;
    let lists = files::list(value("PARTS="))?.into_iter().chain([value("LIST=").into()]);
    for (index, list) in lists.enumerate() {
        let Ok(text) = std::fs::read_to_string(&list) else { continue };
        let copy = state.join("sources").join(format!("{index}-{}", files::name_of(&list)));
        files::write(&copy, text.lines().map(for_sources).collect::<Vec<_>>().join("\n"))?;
    }
    Ok(())
}

fn for_sources(line: &str) -> String {
    match line.trim_start().split_once([' ', '\t', ':']) {
        Some(("deb", rest)) => format!("deb-src {rest}"),
        Some(("deb-src", _)) => String::new(),
        Some((field, _)) if field.eq_ignore_ascii_case("types") => "Types: deb-src".into(),
        _ => line.into(),
    }
}
