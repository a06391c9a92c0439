//! The files by which pgoforge and its shims talk: lists of keys and values, each ended by a NUL.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Set while a project is configured, so that its probes meet a plain compiler.
pub const CONFIGURING: &str = "PGOFORGE_CONFIGURING";
/// Made among the evidence when the project gave its compiler no `-O` flag.
pub const UNOPTIMIZED: &str = "unoptimized";

/// Which tool a shim stands in for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    /// Becomes the real tool.
    #[default]
    Forward,
    /// Becomes its arguments, in a compiler cache's place.
    Aside,
    /// Runs a workload and reports its peak memory.
    Launch,
    /// Cargo's `RUSTC_WRAPPER`.
    Rustc,
    Gcc,
    Clang,
    /// LLVM's optimizer, where it applies a profile.
    Opt,
    /// The linker of a language whose objects have been through LTO.
    Linker,
}

const ROLES: [Role; 8] =
    [Role::Forward, Role::Aside, Role::Launch, Role::Rustc, Role::Gcc, Role::Clang, Role::Opt, Role::Linker];

/// What one shim adds to the calls that pass through it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Orders {
    pub role: Role,
    /// The start of the real tool's command line.
    pub real: Vec<String>,
    /// Put ahead of the build's own flags, which may overrule them.
    pub defaults: Vec<String>,
    /// Added to every compilation and link of the subject.
    pub compile: Vec<String>,
    /// Added when a crate is compiled for use by other crates.
    pub library: Vec<String>,
    /// Added when a program or a shared library is linked.
    pub link: Vec<String>,
    /// Put first when a program is linked, so that the libraries after it can serve its objects.
    pub program: Vec<String>,
    /// The same for a shared library.
    pub shared: Vec<String>,
    /// Added to crates that only the build machine runs.
    pub host: Vec<String>,
    /// The crates whose shared library is published.
    pub published: Vec<String>,
    /// The packages that share their name with another one in the build.
    pub namesakes: Vec<String>,
    /// The build's folder.
    pub root: PathBuf,
    /// For C inside Cargo: where the subject's own build scripts write.
    pub out_dirs: Option<PathBuf>,
    /// Where to list the functions that took counts from the profile.
    pub evidence: Option<PathBuf>,
    /// Where to keep what is needed to repeat each link.
    pub links: Option<PathBuf>,
    /// The shim that rustc is to link through.
    pub linker: Option<PathBuf>,
}

impl Orders {
    pub fn write(&self, shim: &Path) -> io::Result<()> {
        let mut fields = Fields::default();
        fields.put("role", [format!("{:?}", self.role)]);
        fields.put("real", &self.real);
        fields.put("defaults", &self.defaults);
        fields.put("compile", &self.compile);
        fields.put("library", &self.library);
        fields.put("link", &self.link);
        fields.put("program", &self.program);
        fields.put("shared", &self.shared);
        fields.put("host", &self.host);
        fields.put("published", &self.published);
        fields.put("namesakes", &self.namesakes);
        fields.put("root", [&self.root]);
        fields.put("out_dirs", &self.out_dirs);
        fields.put("evidence", &self.evidence);
        fields.put("links", &self.links);
        fields.put("linker", &self.linker);
        fields.write(&Self::file(shim))
    }

    pub fn read(shim: &Path) -> io::Result<Self> {
        let fields = Fields::read(&Self::file(shim))?;
        let texts = |key| fields.all(key).map(|text| text.to_string_lossy().into()).collect();
        let names: Vec<String> = texts("role");
        let role = ROLES.into_iter().find(|role| names == [format!("{role:?}")]);
        Ok(Self {
            role: role.ok_or(io::ErrorKind::InvalidData)?,
            real: texts("real"),
            defaults: texts("defaults"),
            compile: texts("compile"),
            library: texts("library"),
            link: texts("link"),
            program: texts("program"),
            shared: texts("shared"),
            host: texts("host"),
            published: texts("published"),
            namesakes: texts("namesakes"),
            root: fields.path("root").unwrap_or_default(),
            out_dirs: fields.path("out_dirs"),
            evidence: fields.path("evidence"),
            links: fields.path("links"),
            linker: fields.path("linker"),
        })
    }

    /// Puts first in the `args` of a link what it is to get there.
    pub fn lead(&self, args: &mut Vec<OsString>) {
        let first = if args.iter().any(|arg| arg == "-shared") { &self.shared } else { &self.program };
        args.splice(..0, first.iter().map(OsString::from));
    }

    fn file(shim: &Path) -> PathBuf {
        let mut name = shim.as_os_str().to_owned();
        name.push(".orders");
        name.into()
    }
}

/// A link that can be repeated without compiling or optimizing anything again.
#[derive(Clone, Debug, Default)]
pub struct Link {
    pub folder: PathBuf,
    /// The PATH that the link ran with.
    pub path: OsString,
    /// The linker driver and its arguments, without the output.
    pub command: Vec<OsString>,
    pub output: PathBuf,
}

impl Link {
    /// Within a link's folder: a copy of what it made.
    pub const PRODUCT: &str = "product";
    /// Within a link's folder: its inputs, which the build may delete, at their place in the root.
    pub const INPUTS: &str = "inputs";

    pub fn write(&self, kept: &Path) -> io::Result<()> {
        let mut fields = Fields::default();
        fields.put("folder", [&self.folder]);
        fields.put("path", [&self.path]);
        fields.put("command", &self.command);
        fields.put("output", [&self.output]);
        fields.write(&kept.join("link"))
    }

    pub fn read(kept: &Path) -> io::Result<Self> {
        let fields = Fields::read(&kept.join("link"))?;
        Ok(Self {
            folder: fields.path("folder").unwrap_or_default(),
            path: fields.path("path").unwrap_or_default().into(),
            command: fields.all("command").cloned().collect(),
            output: fields.path("output").unwrap_or_default(),
        })
    }
}

/// Whether an object or archive holds a compiler's own form of the code, which only LTO can use.
pub fn holds_lto_code(bytes: &[u8]) -> bool {
    let holds = |mark: &[u8]| bytes.windows(mark.len()).any(|window| window == mark);
    let bitcode = b"BC\xc0\xde";
    bytes.starts_with(bitcode)
        || (bytes.starts_with(b"!<arch>") && holds(&[b"`\n", &bitcode[..]].concat()))
        || holds(b".gnu.lto_.")
}

#[derive(Default)]
struct Fields(Vec<(OsString, OsString)>);

impl Fields {
    fn put(&mut self, key: &str, values: impl IntoIterator<Item = impl Into<OsString>>) {
        self.0.extend(values.into_iter().map(|value| (key.into(), value.into())));
    }

    fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a OsString> {
        self.0.iter().filter(move |field| field.0 == key).map(|field| &field.1)
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        self.all(key).next().map(PathBuf::from)
    }

    fn write(&self, file: &Path) -> io::Result<()> {
        let parts = self.0.iter().flat_map(|(key, value)| [key.as_bytes(), b"\0", value.as_bytes(), b"\0"]);
        fs::write(file, parts.collect::<Vec<_>>().concat())
    }

    fn read(file: &Path) -> io::Result<Self> {
        let bytes = fs::read(file)?;
        let mut parts = bytes.split(|byte| *byte == 0).map(|part| OsString::from_vec(part.into()));
        Ok(Self(std::iter::from_fn(|| parts.next().zip(parts.next())).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_come_back_as_they_were_written() {
        let folder = tempfile::tempdir().unwrap();
        let orders = Orders {
            role: Role::Clang,
            real: vec!["clang".into(), String::new()],
            compile: vec!["-DX=a b\n%é".into()],
            evidence: Some("/a b".into()),
            ..Orders::default()
        };
        orders.write(&folder.path().join("c++")).unwrap();
        assert_eq!(Orders::read(&folder.path().join("c++")).unwrap(), orders);
    }
}
