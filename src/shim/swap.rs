//! Putting clang in the place of the compiler that a build calls. The build does not learn of it: its
//! feature tests meet its own compiler, and it records that one's name.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::cache::{self, Call};
use super::caller::Caller;
use super::compiler::Compiler;
use super::setup::{ForC, Shims};
use crate::error::{Result, failed};
use crate::toolchain::Swap;

/// The compiler that is to answer this call, unless it is the one that was called.
pub(super) fn stand_in(shims: &Shims<'_>, caller: &Caller, c: &ForC<'_>) -> Result<Option<Arc<Compiler>>> {
    if c.swap == Swap::Never {
        return Ok(None);
    }
    let words = if caller.name.contains("++") { &c.compiler.cxx } else { &c.compiler.cc };
    let found = shims.compilers.get(words, shims.reader, shims.store)?;
    found.map(Some).ok_or_else(|| failed!("the compiler `{}` does not work", words[0]))
}

/// Whether both compilers take the same branch of every `#if` in the project's own files.
pub(super) fn reads_alike(
    call: &Call<'_>,
    caller: &mut Caller,
    (own, other): (&Compiler, &Compiler),
    c: &ForC<'_>,
    words: &[String],
) -> Result<bool> {
    let mut read = |compiler: &Compiler, added: &[String]| {
        let args = [added, words, &["-E".into(), "-fdirectives-only".into()]].concat();
        let status = call.run(caller, &compiler.cc.cc, &args)?;
        Ok::<_, crate::error::Error>(
            (status == 0).then(|| own_code(&cache::text_of(&call.path("stdout")), compiler)),
        )
    };
    let first = read(own, &[])?;
    Ok(first.is_some() && first == read(other, &c.flags.always)?)
}

/// What the preprocessor kept of the files that are not the system's, without comments and spaces.
fn own_code(preprocessed: &str, compiler: &Compiler) -> String {
    static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"("(?:[^"\\\n]|\\(?s:.))*"|'(?:[^'\\\n]|\\.)*')|//[^\n]*|/\*(?s:.)*?\*/|\\\n"#)
            .expect("valid")
    });
    let (mut kept, mut is_own) = (String::new(), false);
    for line in preprocessed.lines() {
        let marker =
            line.strip_prefix("# ").filter(|rest| rest.starts_with(|first: char| first.is_ascii_digit()));
        match marker.and_then(|marker| marker.split('"').nth(1)) {
            Some(file) => {
                let is_system =
                    compiler.include_folders.iter().any(|folder| Path::new(file).starts_with(folder));
                is_own = !is_system && !file.starts_with('<');
            }
            // Each compiler prints its own choice of these.
            None if line.trim_start().trim_start_matches('#').trim_start().starts_with("pragma") => {}
            None if is_own => kept.extend([line, "\n"]),
            None => {}
        }
    }
    COMMENT.replace_all(&kept, "$1").split_whitespace().collect()
}
