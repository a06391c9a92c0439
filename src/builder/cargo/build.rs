//! Building each variant of a Cargo project.

use std::collections::BTreeSet;
use std::path::Path;

use super::harness::{self};
use super::{Cargo, messages};
use crate::builder::tools::Tools;
use crate::builder::{BuildFolder, Builder, Harness, Made, Project, Task, Variant, ship, test_command};
use crate::error::{Result, failed};
use crate::process::Log;
use crate::recipe::{CommandLine, CompilerKind, Lto, Optimize};
use crate::shim::{ForC, Seen, Shims};
use crate::store::{Key, Store};
use crate::toolchain::{Phase, Profiler, Request, Survey, Swap, Toolchain, rust_clang};

/// rustc links C as machine code, so it takes no part in LTO.
pub(super) fn for_c<'a>(request: &'a Request<'a>, folder: BuildFolder<'_>) -> Option<ForC<'a>> {
    let (compiler, optimize) =
        (request.toolchain.c.as_ref()?, Optimize { lto: Lto::Off, ..request.optimize.clone() });
    let flags = compiler.flags(&Request { optimize: &optimize, ..request.clone() }, &folder.root());
    Some(ForC { compiler, swap: request.toolchain.swap, flags, profile: request.profile() })
}

impl Builder for Cargo {
    fn project(&self) -> &Project {
        &self.project
    }

    fn survey(&self, optimize: &Optimize, _: Option<&[String]>, store: &Store) -> Result<Survey> {
        let profiler = match self.rustc.profiler(store)? {
            Ok(profiler) => profiler,
            Err(missing) => return Ok(Survey { usable: Vec::new(), missing: vec![missing] }),
        };
        let mut plain = Toolchain {
            label: "rustc".into(),
            pin: None,
            swap: Swap::Never,
            c: None,
            versions: Default::default(),
            notes: self
                .own_lto
                .iter()
                .map(|reason| format!("LTO is as the project sets it, because {reason}."))
                .collect(),
            profiler,
        };
        if let Profiler::Llvm(profdata) = &plain.profiler {
            plain.versions.insert("llvm-profdata".into(), profdata.version.clone());
        }
        let mut survey = Survey::default();
        let choice = optimize.compiler.kind;
        if let Some(own) = self.project.cc.as_ref().filter(|_| self.project.has_c) {
            let mut why = "the project's own C compiler was used".to_string();
            if matches!(choice, CompilerKind::Auto | CompilerKind::Clang)
                && self.project.target == self.rustc.host
                && let Profiler::Llvm(profdata) = &plain.profiler
            {
                let optimize = Optimize { lto: Lto::Off, ..optimize.clone() };
                match rust_clang::find(own, profdata, &optimize, store)? {
                    Ok(mut clang) => {
                        clang.label = format!("rustc with {}", clang.label);
                        clang.notes.clone_from(&plain.notes);
                        if choice == CompilerKind::Auto {
                            (clang.swap, clang.pin) = (Swap::WhereSame, Some("auto".into()));
                        }
                        survey.usable.push(clang);
                    }
                    Err(missing) => {
                        why = format!("it needs a clang that matches rustc's LLVM, and {}", missing.problem);
                        survey.missing.push(missing);
                    }
                }
                if choice == CompilerKind::Clang {
                    return Ok(survey);
                }
            }
            plain.pin = Some("own".into());
            plain.notes.push(format!("The project's C code was not profiled: {why}."));
        }
        survey.usable.push(plain);
        Ok(survey)
    }

    fn describe(&self, _: Option<&Request<'_>>, folder: BuildFolder<'_>) -> Result<Vec<String>> {
        Ok(vec![self.command(&mut Tools::on_path(), folder)?.to_string()])
    }

    fn flags(&self, request: &Request<'_>, folder: BuildFolder<'_>) -> Vec<String> {
        let c = for_c(request, folder).map(|c| format!("clang also gets: {}", c.flags.shown()));
        [format!("rustc also gets: {}", self.for_rust(Some(request), folder).flags.shown())]
            .into_iter()
            .chain(c)
            .collect()
    }

    fn build(&self, task: &Task<'_>, folder: BuildFolder<'_>, tree: &Path, log: &Log) -> Result<Made> {
        let (request, rust, mut tools) =
            (task.request, self.for_rust(task.request, folder), Tools::on_path());
        let variant = match request.map(|request| &request.phase) {
            None => "own",
            Some(Phase::Instrument | Phase::Refine(_)) => "instrumented",
            Some(_) if task.edits.is_empty() => "optimized",
            Some(_) => "finished",
        };
        let added = request.map(|request| {
            (request.toolchain, self.flags(request, folder), &task.plan.libraries, task.edits)
        });
        let key =
            Key::new("variant").with(&added).with(&rust.flags).with(&rust.published).with(&rust.namesakes);
        self.bring_back(variant, key, folder, log)?;

        let (cargo, plan) = (self.command(&mut tools, folder)?, task.plan.with_every_object());
        let hooks = request
            .zip(self.project.cc.as_ref())
            .map(|(request, cc)| request.hooks(cc.cmd(), &folder.root(), log));
        let shims = Shims {
            journal: self.journal(folder),
            plan: &plan,
            c: request.and_then(|request| for_c(request, folder)),
            rust: Some(rust),
            linker: hooks.transpose()?.unwrap_or_default(),
            keeps_links: request.is_some_and(Request::is_final),
            edits: task.edits,
            ..folder.shims(tools.0)
        };
        let messages = shims.serve(|| messages(&cargo, log))?;
        let (seen, mut inputs) = (Seen::read(&shims.journal, folder.store), Key::new("crates"));
        for product in &self.products {
            let file = product
                .artifact(&messages)
                .ok_or_else(|| failed!("Cargo did not build `{}`", product.name))?;
            ship(&file, &tree.join(product.place()))?;
            inputs = inputs.with(&self.sources_of(&file, folder));
        }
        let c: BTreeSet<_> = seen.compiled.values().map(|compiled| &compiled.state).collect();
        let inputs = Some(inputs.with(&c).with(&self.tools).digest());
        Ok(Made { programs: self.project.programs.clone(), seen, inputs, ..Made::default() })
    }

    fn test(
        &self,
        command: &CommandLine,
        _: &Task<'_>,
        variant: &Variant,
        folder: BuildFolder<'_>,
        log: &Log,
    ) -> Result<()> {
        if command.is_cargo_test() {
            return self
                .harnesses(command, folder)?
                .iter()
                .try_for_each(|test| test.command(variant)?.logged(log));
        }
        let tests = test_command(command, variant, &self.build, folder).folder(&self.source.root);
        folder.occupy(|| tests.hidden_env([("CARGO_TARGET_DIR", folder.path("tests"))]).logged(log))
    }

    fn harnesses(&self, command: &CommandLine, folder: BuildFolder<'_>) -> Result<Vec<Harness>> {
        harness::build(self, command, folder)
    }
}
