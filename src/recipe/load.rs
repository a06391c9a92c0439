//! Reading a recipe, and laying flags over it.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Table, Value};

use super::command::PLACEHOLDER;
use super::{Flags, Origin, Recipe, Role, WorkloadSpec, check};
use crate::error::{Result, usage};
use crate::store::files;

pub const FILE_NAME: &str = "pgoforge.toml";
const MOST_BYTES: u64 = 1 << 20;
/// Keys whose value is a path, which on the command line is relative to the current folder.
const PATH_KEYS: [&str; 8] =
    ["earlier-races", "path", "archive", "generic", "inputs", "depends", "outputs", "stdin"];

impl Recipe {
    /// Reads the recipe at `path`. A project folder need not hold one.
    pub fn load(path: &Path, flags: &Flags) -> Result<Self> {
        if !path.exists() {
            return Err(usage!("there is no recipe or project folder at {}", path.display()));
        }
        let file = if path.is_dir() { path.join(FILE_NAME) } else { path.into() };
        if !file.exists() || file.ends_with("Cargo.toml") {
            return Self::parse(None, &files::real_path(&file)?, flags);
        }
        let absolute = files::real_path(file.parent().filter(|up| up.is_dir()).unwrap_or(".".as_ref()))?;
        Self::parse(Some(&read_text(&file)?), &absolute.join(files::name_of(&file)), flags)
    }

    /// The recipe that `file` would be if it held `text`.
    pub fn parse(text: Option<&str>, file: &Path, flags: &Flags) -> Result<Self> {
        if file.to_str().is_none() {
            return Err(usage!("the path {} is not UTF-8, which build tools need", file.display()));
        }
        let origin = text.map(|text| Origin::file(file, text)).unwrap_or_default();
        let text = text.unwrap_or_default();
        let mut recipe: Self = toml::from_str(text).map_err(|error| origin.toml_error(&error))?;
        let mut table: Table = toml::from_str(text).map_err(|error| origin.toml_error(&error))?;
        let mut overridden = Vec::new();
        for setting in &flags.set {
            let key;
            (key, recipe) = set(&mut table, setting, &flags_folder(flags)?)?;
            overridden.push(key);
        }
        if !flags.bin.is_empty() {
            recipe.build.bin.clone_from(&flags.bin);
            overridden.push("build.bin".into());
        }
        overridden.extend((!flags.bench.is_empty()).then(|| "bench".into()));
        recipe.origin = origin.overriding(overridden);
        recipe.folder = file.parent().unwrap_or(file).into();
        recipe.conceal_variables();
        recipe.train = recipe.workloads(Role::Train, flags)?;
        recipe.bench = recipe.workloads(Role::Bench, flags)?;
        name_workloads(recipe.train.iter_mut())?;
        name_workloads(recipe.bench.iter_mut())?;
        check::written(&recipe)?;
        for specs in [&mut recipe.train, &mut recipe.bench] {
            *specs = specs.iter().map(WorkloadSpec::expand).collect::<Result<Vec<_>>>()?.concat();
        }
        check::expanded(&recipe)?;
        if !flags.only.is_empty() {
            let each = flags.only.iter().map(|name| recipe.workloads_named(name.trim()));
            recipe.bench = each.collect::<Result<Vec<_>>>()?.concat();
        }
        Ok(recipe)
    }

    /// A value with a placeholder is masked by the command that fills it in.
    fn conceal_variables(&self) {
        let of_workloads = self.train.iter().chain(&self.bench).flat_map(|spec| &spec.env);
        let variables = self.build.env.iter().chain(of_workloads);
        variables
            .filter(|(_, value)| !PLACEHOLDER.is_match(value))
            .for_each(|(name, value)| crate::process::conceal(name, value));
    }

    /// A name without a mode stands for all of them. A held-out workload hides a training one.
    fn workloads_named(&self, name: &str) -> Result<Vec<WorkloadSpec>> {
        let among = |specs: &Vec<WorkloadSpec>| -> Vec<_> {
            specs.iter().filter(|spec| spec.name == name || spec.settled.stem == name).cloned().collect()
        };
        [&self.bench, &self.train].into_iter().map(among).find(|found| !found.is_empty()).ok_or_else(|| {
            let names: Vec<_> = self.bench.iter().chain(&self.train).map(|spec| spec.name.as_str()).collect();
            usage!("there is no workload `{name}`; there are: {}", names.join(", "))
        })
    }

    /// Commands given as flags take the place of the recipe's own for that role.
    fn workloads(&self, role: Role, flags: &Flags) -> Result<Vec<WorkloadSpec>> {
        let (key, written, commands) = match role {
            Role::Train => ("train", &self.train, &flags.train),
            Role::Bench => ("bench", &self.bench, &flags.bench),
        };
        if commands.is_empty() {
            let place = |(index, spec): (usize, &WorkloadSpec)| {
                let origin = self.origin.at(&format!("{key}.{index}"));
                WorkloadSpec { role, folder: self.folder.clone(), origin, ..spec.clone() }
            };
            return Ok(written.iter().enumerate().map(place).collect());
        }
        let folder = flags_folder(flags)?;
        let generate =
            flags.generate.as_ref().filter(|_| role == Role::Bench).map(|text| toml::from_str(text));
        let generate =
            generate.transpose().map_err(|error| Origin::flag("--generate".into()).toml_error(&error))?;
        let from_flag = |command: &String| {
            let origin = Origin::flag(format!("--{key} {}", shell_words::quote(command)));
            let run = command.parse().map_err(|message| origin.error(message))?;
            let (folder, generate) = (folder.clone(), generate.clone());
            Ok(WorkloadSpec { run, role, folder, generate, origin, ..WorkloadSpec::default() })
        };
        commands.iter().map(from_flag).collect()
    }
}

/// The `--set` flags as the table of a recipe in `folder`.
pub fn settings_table(flags: &Flags, folder: &Path) -> Result<Table> {
    let (mut table, here) = (Table::new(), Some(flags_folder(flags)?).filter(|here| here != folder));
    for setting in &flags.set {
        set(&mut table, setting, here.as_deref().unwrap_or("".as_ref()))?;
    }
    Ok(table)
}

fn flags_folder(flags: &Flags) -> Result<PathBuf> {
    files::real_path(flags.folder.as_deref().unwrap_or(".".as_ref()))
}

/// A settings file's text, without a byte-order mark.
pub fn read_text(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    (File::open(file).and_then(|open| open.take(MOST_BYTES + 1).read_to_end(&mut bytes)))
        .map_err(|cause| usage!("could not read {}: {cause}", file.display()))?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(usage!("{} is larger than the limit of 1 MiB", file.display()));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| usage!("{} is not UTF-8 text; save it as UTF-8", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Applies one `--set`. The value is read as TOML where that fits the key, and else as text.
fn set(table: &mut Table, setting: &str, here: &Path) -> Result<(String, Recipe)> {
    let (key, text) = setting.split_once('=').ok_or_else(|| usage!("--set {setting}: write KEY=VALUE"))?;
    let (key, text) = (key.trim(), text.trim());
    let origin = Origin::flag(format!("--set {key}"));
    let keys: Vec<&str> = key.split('.').collect();
    let mut first_error = None;
    for value in text.parse::<Value>().into_iter().chain([Value::from(text)]) {
        let mut root = Value::Table(table.clone());
        put(&mut root, &keys, from_here(&keys, value, here)).map_err(|message| origin.error(message))?;
        match (Recipe::deserialize(root.clone()), root) {
            (Ok(recipe), Value::Table(changed)) => {
                *table = changed;
                return Ok((key.into(), recipe));
            }
            (result, _) => first_error = first_error.or(result.err()),
        }
    }
    Err(origin.toml_error(&first_error.expect("text is always tried")))
}

/// `value` with its paths made absolute, if `keys` is a key for paths.
pub fn from_here(keys: &[&str], value: Value, here: &Path) -> Value {
    let is_path = keys.last().is_some_and(|key| PATH_KEYS.contains(key)) && !keys.contains(&"env");
    match value {
        Value::Array(paths) if is_path => {
            paths.into_iter().map(|path| from_here(keys, path, here)).collect::<Vec<_>>().into()
        }
        Value::String(path) if is_path && !path.contains("://") && !path.starts_with('{') => {
            files::text_of(here.join(path)).into()
        }
        other => other,
    }
}

fn put(within: &mut Value, keys: &[&str], value: Value) -> Result<(), String> {
    let Some((key, rest)) = keys.split_first() else {
        *within = value;
        return Ok(());
    };
    let next = match within {
        Value::Table(table) => {
            // A source has one kind, so naming another replaces the first.
            if rest.is_empty() && check::SOURCE_KINDS.contains(key) && !table.contains_key(*key) {
                table.retain(|old, _| !check::SOURCE_KINDS.contains(&old) && old != "rev" && old != "sha256");
            }
            table.entry(*key).or_insert(Table::new().into())
        }
        Value::Array(items) => {
            let named = items.iter().position(|item| item.get("name").and_then(Value::as_str) == Some(key));
            let item = named.or(key.parse().ok()).and_then(|index| items.get_mut(index));
            item.ok_or_else(|| format!("the list has no item `{key}`; use a name, or a number from 0"))?
        }
        _ => return Err(format!("`{key}` is below a key that is not a table")),
    };
    put(next, rest, value)
}

/// An unnamed workload is called after its command.
fn name_workloads<'a>(specs: impl Iterator<Item = &'a mut WorkloadSpec>) -> Result<()> {
    let mut taken = HashSet::new();
    for spec in specs {
        let given = spec.name.trim().to_string();
        if !given.is_empty() && taken.contains(&given) {
            return Err(spec.origin.at("name").error(format!("two workloads are named `{given}`")));
        }
        let words: Vec<_> =
            spec.run.words().iter().filter(|word| *word != "{bin}").map(String::as_str).collect();
        let command: String = crate::process::redact(&words.join(" ")).chars().take(48).collect();
        let base =
            [given, command, "{bin}".into()].into_iter().find(|name| !name.is_empty()).unwrap_or_default();
        let numbered = (2..).map(|number| format!("{base} ({number})"));
        spec.name =
            [base.clone()].into_iter().chain(numbered).find(|name| !taken.contains(name)).unwrap_or(base);
        taken.insert(spec.name.clone());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::{AllocatorChoice, Share, Switch};
    use super::*;

    fn parse(text: &str, set: &[&str]) -> Result<Recipe> {
        let flags =
            Flags { set: set.iter().map(|setting| setting.to_string()).collect(), ..Flags::default() };
        Recipe::parse(Some(text), "/project/pgoforge.toml".as_ref(), &flags)
    }

    #[test]
    fn a_misspelt_key_is_shown_with_the_key_that_was_meant() {
        let error = parse("[gate]\nmax_slowdown = \"3%\"\n", &[]).unwrap_err().to_string();
        assert!(error.contains("did you mean `max-slowdown`?"), "{error}");
        assert!(error.contains("pgoforge.toml:2:1"), "{error}");
    }

    #[test]
    fn a_wrong_value_in_a_later_workload_is_shown_at_its_line() {
        let text = "[[train]]\nrun = \"{bin}\"\n[[train]]\nrun = \"{bin}\"\nignore = [\"(\"]\n";
        let error = parse(text, &[]).unwrap_err().to_string();
        assert!(error.contains("pgoforge.toml:5:"), "{error}");
    }

    #[test]
    fn set_overrides_any_key() {
        let text = "[source]\ncrate = \"a@1.0.0\"\n[[train]]\nname = \"one\"\nrun = \"{bin}\"\n";
        let set = [
            "optimize.allocator=MiMalloc",
            "optimize.bolt=false",
            "gate.max-slowdown = 5%",
            "train.one.weight=2",
            "build.env.N=1",
            "source.path=/elsewhere",
        ];
        let recipe = parse(text, &set).unwrap();
        assert_eq!(
            (recipe.optimize.allocator, recipe.optimize.bolt),
            (AllocatorChoice::Mimalloc, Switch::Off)
        );
        assert_eq!((recipe.gate.max_slowdown, recipe.train[0].weight), (Share(0.05), 2.0));
        assert_eq!(recipe.build.env["N"], "1");
        assert!(recipe.source.is_local());
        let error = parse(text, &["optimize.alocator=system"]).unwrap_err().to_string();
        assert!(error.contains("--set optimize.alocator") && error.contains("`allocator`?"), "{error}");
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(FILE_NAME);
        files::write(&file, "\u{feff}[[train]]\r\nrun = '''\r\n{bin} \\\r\n a\r\n'''\r\n").unwrap();
        assert_eq!(Recipe::load(&file, &Flags::default()).unwrap().train[0].run.words(), ["{bin}", "a"]);
        files::write(&file, b"\xff\xfe[\0").unwrap();
        assert!(Recipe::load(&file, &Flags::default()).unwrap_err().to_string().contains("UTF-8"));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_damage_to_a_built_in_recipe_gives_a_recipe_or_a_usage_error(
            place in 0..100usize,
            cut in 0..12usize,
            junk in r#"[\[\]{}"'=.,#\\ \r\né0-9a-z-]{0,4}"#,
        ) {
            let text = include_str!("../../profiles/zig-float-sum/pgoforge.toml");
            let start = text.find("[[").unwrap() + (text.len() - text.find("[[").unwrap() - 12) * place / 100;
            let read = parse(&format!("{}{junk}{}", &text[..start], &text[start + cut..]), &[]);
            proptest::prop_assert!(matches!(read, Ok(_) | Err(crate::Error::Usage(_))));
        }
    }
}
