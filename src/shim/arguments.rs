//! A C compiler's command line, taken apart.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::store::files;

/// Longer command lines go in a response file.
const LONGEST_LINE: usize = 100_000;
/// The options whose value may be the next word.
const WITH_VALUE: &str = "-o -x -I -L -D -U -l -A -B -T -e -u -z -MF -MT -MQ -MJ -include -imacros -isystem -iquote \
    -idirafter -isysroot -iprefix -iwithprefix -iwithprefixbefore -imultilib -include-pch -Xlinker -Xassembler \
    -Xpreprocessor -Xclang -mllvm -target -arch -rpath -specs -wrapper -aux-info -dumpdir -dumpbase -dumpbase-ext \
    -Tbss -Tdata -Ttext --param --sysroot --config --serialize-diagnostics";
/// With one of these, a call makes no object and no program. `-r` makes an object that LTO could not.
const OTHER_WORK: &str =
    "-E -S -M -MM -r -fsyntax-only -### --version --help -dumpmachine -dumpversion --precompile";
/// A response file may name another, but not for ever.
const DEEPEST: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Language {
    C,
    Cxx,
    /// To be precompiled.
    Header,
    Assembly,
    /// One that is neither profiled nor cached, or standard input.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Source {
    pub path: String,
    pub language: Language,
    /// What `-x` said of it.
    pub named: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Arg {
    /// An option, with its value if that is a word of its own.
    Flag(Vec<String>),
    Source(Source),
    /// A file for the linker.
    Input(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Compile,
    /// After compiling any sources.
    Link,
    Other,
}

/// All but `-c`, `-o` and `-x`, in order.
#[derive(Clone, Debug)]
pub(super) struct Arguments {
    pub args: Vec<Arg>,
    pub output: Option<String>,
    pub action: Action,
}

impl Arguments {
    /// Response files are read in `folder`.
    pub fn parse(words: &[String], folder: &Path) -> Self {
        let mut words = expand(words, folder, 0).into_iter();
        let (mut args, mut output, mut named, mut compiles, mut is_other) =
            (Vec::new(), None, None, false, false);
        while let Some(word) = words.next() {
            let value = WITH_VALUE.split(' ').any(|option| option == word).then(|| words.next()).flatten();
            is_other |= OTHER_WORK.split(' ').any(|option| option == word)
                || word.trim_start_matches('-').starts_with("print-") && word.starts_with('-');
            let joined =
                |option: &str| word.strip_prefix(option).map(|rest| value.clone().unwrap_or(rest.into()));
            if word == "-c" {
                compiles = true;
            } else if let Some(file) = joined("-o").filter(|_| !word.starts_with("-objc")) {
                output = Some(file);
            } else if let Some(language) = joined("-x") {
                named = Some(language).filter(|language| language != "none");
            } else if word.starts_with('-') && word != "-" {
                args.push(Arg::Flag([word].into_iter().chain(value).collect()));
            } else {
                args.push(match language(&word, named.as_deref()) {
                    Some(language) => Arg::Source(Source { path: word, language, named: named.clone() }),
                    None => Arg::Input(word),
                });
            }
        }
        let mut parsed = Self { args, output, action: Action::Other };
        let is_header = |source: &Source| source.language == Language::Header;
        let (sources, has_input) =
            (parsed.sources().count(), parsed.args.iter().any(|arg| matches!(arg, Arg::Input(_))));
        let only_headers = sources > 0 && !has_input && parsed.sources().all(is_header);
        // What goes to a device or a pipe cannot be read back.
        let is_kept = parsed
            .output
            .iter()
            .all(|file| file != "-" && !file.starts_with("/dev/") || file.starts_with("/dev/shm/"));
        parsed.action = match (compiles || only_headers, sources) {
            _ if is_other || !is_kept => Action::Other,
            (true, 1) => Action::Compile,
            (true, 2..) if parsed.output.is_none() => Action::Compile,
            (false, _) if sources > 0 || has_input || parsed.output.is_some() => Action::Link,
            _ => Action::Other,
        };
        parsed
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.args.iter().filter_map(|arg| if let Arg::Source(source) = arg { Some(source) } else { None })
    }

    pub fn flags(&self) -> impl Iterator<Item = &[String]> {
        self.args.iter().filter_map(|arg| if let Arg::Flag(words) = arg { Some(&words[..]) } else { None })
    }

    /// The values of an option, whether joined to it or not.
    pub fn values<'a>(&'a self, option: &'a str) -> impl Iterator<Item = &'a str> {
        self.flags().filter_map(move |flag| match flag {
            [name, value] => (name == option).then_some(value.as_str()),
            _ => flag[0].strip_prefix(option),
        })
    }
}

fn language(path: &str, named: Option<&str>) -> Option<Language> {
    let ending = Path::new(path).extension().and_then(|ending| ending.to_str()).unwrap_or_default();
    Some(match (named, ending) {
        _ if path == "-" || path.starts_with("/dev/fd/") || path == "/dev/stdin" => Language::Other,
        (Some("c" | "cpp-output" | "objective-c"), _) | (None, "c" | "i" | "m") => Language::C,
        (Some("c++" | "c++-cpp-output" | "objective-c++"), _)
        | (None, "cc" | "cpp" | "cxx" | "c++" | "C" | "cp" | "CPP" | "ii" | "mm") => Language::Cxx,
        (Some("c-header" | "c++-header"), _) | (None, "h" | "hh" | "hpp" | "hxx" | "H") => Language::Header,
        (Some("assembler" | "assembler-with-cpp"), _) | (None, "s" | "S" | "sx") => Language::Assembly,
        (Some(_), _) | (None, "f" | "f90" | "F" | "F90" | "cu" | "cppm" | "ll") => Language::Other,
        (None, _) => return None,
    })
}

/// Puts the words of each response file in its place, the linker's too.
fn expand(words: &[String], folder: &Path, depth: usize) -> Vec<String> {
    let read = |file: &str| {
        let text = std::fs::read_to_string(folder.join(file)).ok().filter(|_| depth < DEEPEST)?;
        // To a compiler, a carriage return is a space and `#` starts no comment.
        let words = shell_words::split(&text.replace('\r', " ").replace('#', "\u{e000}")).ok()?;
        Some(expand(
            &Vec::from_iter(words.iter().map(|word| word.replace('\u{e000}', "#"))),
            folder,
            depth + 1,
        ))
    };
    let each = words.iter().flat_map(|word| {
        let for_linker = || {
            Some(
                read(word.strip_prefix("-Wl,@")?)?
                    .into_iter()
                    .flat_map(|word| {
                        let is_option =
                            word.starts_with('-') || !folder.join(&word).is_file() || !word.ends_with(".o");
                        is_option.then(|| "-Xlinker".to_string()).into_iter().chain([word])
                    })
                    .collect(),
            )
        };
        word.strip_prefix('@').and_then(read).or_else(for_linker).unwrap_or_else(|| vec![word.clone()])
    });
    each.collect()
}

/// Each piece of `words` that could name a file, as a path from `folder`.
pub(super) fn named_paths<'a>(words: &'a [String], folder: &'a Path) -> impl Iterator<Item = PathBuf> {
    let pieces = words.iter().filter(|word| !word.starts_with("-D")).flat_map(|word| {
        let is_flag = word.starts_with('-');
        word.split(move |sign| is_flag && ",=".contains(sign))
            .map(|piece| piece.strip_prefix("-T").unwrap_or(piece))
    });
    pieces.filter(|piece| !piece.is_empty() && !piece.starts_with('-')).map(|piece| folder.join(piece))
}

/// `args`, or else the name of a response file that holds them.
pub(super) fn fit_on_a_line(args: &[String], file: &Path) -> Result<Vec<String>> {
    if args.iter().map(String::len).sum::<usize>() < LONGEST_LINE {
        return Ok(args.into());
    }
    let quote = |arg: &String| format!("\"{}\"\n", arg.replace('\\', "\\\\").replace('"', "\\\""));
    files::write(file, args.iter().map(quote).collect::<String>())?;
    Ok(vec![format!("@{}", file.display())])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str, folder: &Path) -> Arguments {
        Arguments::parse(&shell_words::split(line).unwrap(), folder)
    }

    #[test]
    fn a_call_is_told_by_its_inputs_and_not_by_the_values_of_its_options() {
        let cases = [
            ("-c a.c -o a.o", Action::Compile, 1),
            ("-c a.c b.cc", Action::Compile, 2),
            ("-x c-header -o common.h.gch common.h", Action::Compile, 1),
            ("-include common.h -MT x.c -c -xc a.txt", Action::Compile, 1),
            ("a.c b.o -lm", Action::Link, 1),
            ("-shared -Wl,--whole-archive -lfoo -oliba.so", Action::Link, 0),
            ("-E a.c", Action::Other, 1),
            ("-r a.o b.o -o c.o", Action::Other, 0),
            ("-c a.c -o /dev/null", Action::Other, 1),
            ("-print-file-name=libc.a", Action::Other, 0),
            ("-v", Action::Other, 0),
        ];
        for (line, action, sources) in cases {
            let parsed = parse(line, "".as_ref());
            assert_eq!((parsed.action, parsed.sources().count()), (action, sources), "{line}");
        }
    }

    #[test]
    fn response_files_are_read_with_their_quotes_and_within_each_other() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("outer"), "'a b.o' #c.o\r\n@inner").unwrap();
        std::fs::write(folder.path().join("inner"), "-o\napp -L lib").unwrap();
        let parsed = parse("@outer -Lmore", folder.path());
        assert_eq!(parsed.args[..2], ["a b.o", "#c.o"].map(|name| Arg::Input(name.into())));
        assert_eq!(
            (parsed.output.as_deref(), parsed.values("-L").collect()),
            (Some("app"), vec!["lib", "more"])
        );
    }
}
