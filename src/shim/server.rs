//! Answering a build's shims while it runs.

use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::OnceLock;

use super::arguments::{Action, Arguments};
use super::caller::{Answer, Caller};
use super::journal::{Entry, Journal};
use super::program::wire;
use super::setup::{CONFIGURING, Shims, TESTING, Tool};
use super::{compile, link, machine_code, rustc};
use crate::error::{At, Error, Result};
use crate::process::Cancel;
use crate::store::files;

/// Marks of a feature test, for builds that configure themselves out of pgoforge's sight.
const PROBES: [&str; 6] =
    ["conftest", "CMakeScratch", "CMakeTmp", "CompilerId", "meson-private", "flag_check"];

impl Shims<'_> {
    /// Installs the shims, and answers them until `build` is done.
    pub fn serve<T>(&self, build: impl FnOnce() -> Result<T>) -> Result<T> {
        let folder = self.folder();
        files::empty_folder(&folder)?;
        self.tools.keys().try_for_each(|name| self.store.install_shim(&folder.join(name)))?;
        self.install_below(&machine_code::wrapper(self))?;
        self.reader.look_again();
        let listener = wire::at_socket(&folder, UnixListener::bind).at("listen in", &folder)?;
        let journal = Journal::open(&self.journal, self.store)?;
        let (done, fault, cancel) = (OnceLock::new(), OnceLock::<Error>::new(), Cancel::current());
        let answer = |socket: UnixStream| {
            let Some(mut caller) = Caller::greet(socket) else { return };
            let answer = cancel.over(|| self.answer(&mut caller, &journal)).unwrap_or_else(|error| {
                caller.stderr += &format!("pgoforge: {error}\n");
                let _ = fault.set(error);
                Answer::Exit(1)
            });
            // A build may end a compiler that it no longer wants.
            let _ = caller.answer(answer);
        };
        let built = std::thread::scope(|scope| {
            scope.spawn(|| {
                for socket in listener.incoming().take_while(|_| done.get().is_none()).flatten() {
                    scope.spawn(|| answer(socket));
                }
            });
            let built = build();
            let _ = done.set(());
            // This wakes the listener even if the build has removed its socket.
            let _ = nix::sys::socket::shutdown(
                std::os::fd::AsRawFd::as_raw_fd(&listener),
                nix::sys::socket::Shutdown::Both,
            );
            built
        });
        // A Makefile may have ignored it.
        crate::process::check_interrupt()?;
        fault.into_inner().map_or(built, Err)
    }

    fn answer(&self, caller: &mut Caller, journal: &Journal<'_>) -> Result<Answer> {
        let tool = self.tools.get(&caller.name);
        if let Some(Tool::Rustc(wrapper)) = tool {
            return rustc::answer(self, caller, wrapper, journal);
        } else if let Some(Tool::Aside) = tool {
            return Ok(Answer::Become(vec!["env".into()]));
        }
        caller.hide_shims(&self.folder());
        if let Some(linker) = rustc::linker(caller) {
            return link::of_machine_code(self, caller, &linker, journal);
        }
        match tool {
            Some(Tool::C(real)) => self.compile_or_link(caller, real, journal),
            Some(Tool::Linker(real)) => link::of_machine_code(self, caller, real, journal),
            Some(Tool::Date(real)) => Ok(self.date(caller, real)),
            Some(Tool::Forward(real) | Tool::Rustc(real)) => Ok(Answer::Become(real.clone())),
            Some(Tool::Aside) | None => machine_code::keep_gccs(caller),
        }
    }

    fn compile_or_link(&self, caller: &mut Caller, real: &[String], journal: &Journal<'_>) -> Result<Answer> {
        let given = Arguments::parse(&caller.args, &caller.folder);
        let for_host = self.rust.iter().any(|rust| {
            !Path::new(caller.variable("OUT_DIR").unwrap_or_default()).starts_with(&rust.out_folders)
        });
        let as_it_is = || {
            let always = self.c.iter().flat_map(|c| &c.flags.probes);
            Ok(Answer::Become(real.iter().chain(always).cloned().collect()))
        };
        if for_host {
            return Ok(Answer::Become(real.into()));
        } else if given.action == Action::Other || self.is_probe(caller) {
            return as_it_is();
        }
        let (Some(own), true) = (self.compilers.get(real, self.reader, self.store)?, caller.is_text) else {
            return journal.add(&Entry::Unknown).and_then(|()| as_it_is());
        };
        Ok(Answer::Exit(match compile::sources(self, caller, &own, &given, journal)? {
            Ok(_) if given.action == Action::Compile => 0,
            Ok(objects) => link::of_c(self, caller, &own, &given, &objects, journal)?,
            Err(status) => status,
        }))
    }

    fn is_probe(&self, caller: &Caller) -> bool {
        let folder = files::text_of(&caller.folder);
        let paths = caller.args.iter().filter(|arg| !arg.starts_with('-')).chain([&folder]);
        let mut paths = paths.map(|path| self.store.aliases.hide(path));
        caller.variable(CONFIGURING).is_some()
            || paths.any(|path| PROBES.iter().any(|mark| path.contains(mark)))
    }

    /// A count of seconds is left to run, because scripts wait for it to.
    fn date(&self, caller: &Caller, real: &str) -> Answer {
        let asks_now = |arg: &String| match arg.strip_prefix('+') {
            Some(format) => !format.contains("%s") && !format.contains('N'),
            None => {
                ["-u", "--utc", "-R", "-I", "--iso-8601", "--rfc-"].iter().any(|own| arg.starts_with(own))
            }
        };
        let is_fixed = caller.args.iter().all(asks_now) && caller.variable(TESTING).is_none();
        let fixed = is_fixed.then(|| format!("--date=@{}", self.time));
        Answer::Become([real.into()].into_iter().chain(fixed).collect())
    }
}
