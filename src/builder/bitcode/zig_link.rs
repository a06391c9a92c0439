//! The link that `zig build-exe` would make, as a C compiler spells it.

use crate::error::{Error, Result, usage};

/// What Zig asks of the linker unless it is told otherwise. A later flag wins.
const DEFAULTS: [&str; 2] = [
    "-Wl,-z,relro,-z,now,-z,noexecstack,-z,stack-size=16777216",
    "-Wl,--gc-sections,--as-needed,--build-id=none",
];
/// GNU ld takes these as they are.
const SAME: [&str; 6] = [
    "--eh-frame-hdr",
    "--emit-relocs",
    "-Bsymbolic",
    "--compress-debug-sections",
    "--gc-sections",
    "--no-gc-sections",
];
/// Zig's flag, and the linker's start of an argument that ends in the same value.
const WITH_VALUE: [(&str, &str); 5] = [
    ("--dynamic-linker", "--dynamic-linker="),
    ("--force_undefined", "--undefined="),
    ("--image-base", "-Ttext-segment="),
    ("-rpath", "-rpath="),
    ("--stack", "-zstack-size="),
];
/// These need a runtime, an entry point or a name that only Zig's own link gives.
const REFUSED: [&str; 5] = ["-fentry=", "-fno-entry", "-fsoname", "-fsanitize-thread", "-ffuzz"];
/// The starts of flags that Zig does not pass on when it links an ELF program, as `--verbose-link` shows.
/// `--export` is for WebAssembly, and version scripts and `dtags` are for libraries.
const NOT_FOR_LINK: [&str; 16] = [
    "--enable-new-dtags",
    "--disable-new-dtags",
    "--no-eh-frame-hdr",
    "-f",
    "-m",
    "-j",
    "-D",
    "-I",
    "--embed-dir=",
    "--verbose-",
    "--export=",
    "--undefined-version",
    "--no-undefined-version",
    "-ofmt=elf",
    "-isystem",
    "-idirafter",
];
/// The same, with a value in the next argument.
const NOT_FOR_LINK_WITH_VALUE: [&str; 15] = [
    "--dep",
    "--name",
    "--color",
    "--cache-dir",
    "--global-cache-dir",
    "--zig-lib-dir",
    "--error-limit",
    "--version",
    "--version-script",
    "-mcpu",
    "-I",
    "-D",
    "-isystem",
    "-idirafter",
    "--embed-dir",
];
/// Zig takes each of these for libc.
const LIBC: [&str; 7] = ["c", "m", "pthread", "dl", "rt", "util", "xnet"];

#[derive(Debug, Default)]
pub struct Link {
    pub words: Vec<String>,
    pub has_libc: bool,
    pub pie: bool,
}

/// What the arguments have said so far.
#[derive(Default)]
struct Reading {
    link: Link,
    folders: Vec<String>,
    /// The settings before the first `-M` are the main module's, which decide for the link.
    is_past_main: bool,
    strip: Option<bool>,
    is_small: bool,
    names_system: bool,
    each_lib_rpath: Option<bool>,
    is_dynamic: Option<bool>,
}

impl Link {
    /// Fails on any argument that is not known to be carried over or to have no part in the link.
    pub fn of(args: &[String]) -> Result<Self> {
        let mut reading = Reading::default();
        reading.link.words = DEFAULTS.map(String::from).into();
        let mut args = args.iter().map(String::as_str);
        while let Some(arg) = args.next() {
            reading.take(arg, || args.next().ok_or_else(|| usage!("`{arg}` needs a value")))?;
        }
        reading.finish()
    }
}

impl Reading {
    fn take<'a>(&mut self, arg: &'a str, mut value: impl FnMut() -> Result<&'a str>) -> Result<()> {
        let starts = |starts: &[&str]| starts.iter().any(|start| arg.starts_with(start));
        let (name, attached) = arg.split_once('=').unwrap_or((arg, ""));
        match arg {
            "-fPIE" | "-fno-PIE" => self.link.pie = arg == "-fPIE",
            "-fstrip" | "-fno-strip" if !self.is_past_main => self.strip = Some(arg == "-fstrip"),
            "-feach-lib-rpath" | "-fno-each-lib-rpath" => {
                self.each_lib_rpath = Some(arg == "-feach-lib-rpath")
            }
            "-dynamic" | "-static" => self.is_dynamic = Some(arg == "-dynamic"),
            "-target" => {
                self.names_system |= value()?.split('-').nth(1).is_some_and(|system| system != "native")
            }
            "-rdynamic" => self.link.words.push(arg.into()),
            "-fallow-shlib-undefined" => self.for_linker("--allow-shlib-undefined"),
            "-search_paths_first" => {}
            "--library" => self.library(value()?, false)?,
            "--needed-library" => self.library(value()?, true)?,
            "--library-directory" => self.folders.push(value()?.into()),
            _ if name == "--build-id" => {
                let style = if matches!(attached, "" | "fast" | "tree") { "sha1" } else { attached };
                self.for_linker(&format!("--build-id={style}"));
            }
            _ if SAME.contains(&name) => self.for_linker(arg),
            _ if let Some((_, start)) = WITH_VALUE.iter().find(|(flag, _)| *flag == arg) => {
                let value =
                    if matches!(arg, "--stack" | "--image-base") { hex(value()?)? } else { value()?.into() };
                self.for_linker(&format!("{start}{value}"));
            }
            _ if NOT_FOR_LINK_WITH_VALUE.contains(&arg) => drop(value()?),
            _ if starts(&NOT_FOR_LINK) && !starts(&REFUSED) && arg != "-framework" => {}
            _ if arg.starts_with("-M") => self.is_past_main = true,
            _ if let Some(flag) =
                ["-O", "-z", "-L", "-l", "-needed-l"].into_iter().find(|flag| starts(&[flag])) =>
            {
                let value = if arg == flag { value()? } else { &arg[flag.len()..] };
                match flag {
                    "-O" => self.is_small |= !self.is_past_main && value == "ReleaseSmall",
                    "-z" => self.for_linker(&format!("-z{value}")),
                    "-L" => self.folders.push(value.into()),
                    _ => self.library(value, flag == "-needed-l")?,
                }
            }
            _ if starts(&["-", "@"]) => return Err(refusal(arg)),
            _ if arg.ends_with(".zig") => {}
            _ if arg.ends_with(".so") || arg.contains(".so.") => {
                self.is_dynamic = Some(true);
                self.link.words.push(arg.into());
            }
            _ if arg.ends_with(".a") || arg.ends_with(".o") => self.link.words.push(arg.into()),
            _ => return Err(usage!("{arg} would not be in Zig's module; give it as an object or a library")),
        }
        Ok(())
    }

    /// `-Wl,` would split a path at its commas.
    fn for_linker(&mut self, flag: &str) {
        match flag.contains(',') {
            true => self.link.words.extend(["-Xlinker".into(), flag.into()]),
            false => self.link.words.push(format!("-Wl,{flag}")),
        }
    }

    fn library(&mut self, name: &str, even_if_unused: bool) -> Result<()> {
        if ["c++", "stdc++", "c++abi", "unwind"].contains(&name) {
            return Err(refusal(&format!("-l{name}")));
        } else if LIBC.contains(&name) {
            self.link.has_libc = true;
            return Ok(());
        }
        self.link.words.push(match even_if_unused {
            true => format!("-Wl,--push-state,--no-as-needed,-l{name},--pop-state"),
            false => format!("-l{name}"),
        });
        Ok(())
    }

    fn finish(mut self) -> Result<Link> {
        let has_libc = self.link.has_libc;
        if !has_libc && (self.link.pie || self.is_dynamic == Some(true)) {
            return Err(usage!(
                "pgoforge links a program without libc statically, and not as a PIE; add `-lc`"
            ));
        } else if has_libc && self.is_dynamic == Some(false) {
            return Err(refusal("-static"));
        }
        // For this machine's own system, Zig makes each library folder a run path too.
        for folder in std::mem::take(&mut self.folders) {
            self.link.words.push(format!("-L{folder}"));
            if has_libc && self.each_lib_rpath.unwrap_or(!self.names_system) {
                self.for_linker(&format!("-rpath={folder}"));
            }
        }
        self.link.words.extend(self.strip.unwrap_or(self.is_small).then(|| "-s".into()));
        Ok(self.link)
    }
}

fn refusal(flag: &str) -> Error {
    usage!("pgoforge links the program itself, and cannot carry `{flag}` over to that link; leave it out")
}

/// A number as Zig writes it. GNU ld reads an address as hexadecimal, whatever it starts with.
fn hex(number: &str) -> Result<String> {
    let digits = number.replace('_', "");
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.unwrap_or((&digits, 10));
    let value = u64::from_str_radix(digits, radix).map_err(|_| usage!("`{number}` is not a number"))?;
    Ok(format!("{value:#x}"))
}
