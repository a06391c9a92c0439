//! Keeping passwords and tokens out of logs and messages.

use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::error::{At, Result};

/// A shorter value is no secret, and would be found all over.
const SHORTEST: usize = 8;

/// The variables of pgoforge's own environment that are named as secrets are.
static INHERITED: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let all = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    all.filter(|(name, value)| is_secret(name, value)).collect()
});

fn is_secret(name: &str, value: &str) -> bool {
    let marks = [
        "TOKEN",
        "SECRET",
        "PASSWORD",
        "PASSWD",
        "PASSPHRASE",
        "CREDENTIAL",
        "CREDENTIALS",
        "KEY",
        "APIKEY",
        "AUTH",
    ];
    value.len() >= SHORTEST
        && !value.starts_with('/')
        && name.to_uppercase().split('_').any(|word| marks.contains(&word))
}

/// Removes the user name, password and query from each URL in `text`, and the values of inherited secrets.
pub fn redact(text: &str) -> Cow<'_, str> {
    static URL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"://(?:[^/\s]*@)?([^\s?]*)(?:\?\S*)?").expect("valid"));
    let text = if text.contains("://") { URL.replace_all(text, "://$1") } else { text.into() };
    INHERITED.iter().fold(text, |text, (name, value)| match text.contains(value) {
        true => text.replace(value, &format!("${name}")).into(),
        false => text,
    })
}

/// As [`redact`], and without the values of these variables either.
pub(super) fn mask(text: &str, variables: &[(String, String)]) -> String {
    let long = variables.iter().filter(|(_, value)| value.len() >= SHORTEST);
    redact(&long.fold(text.to_string(), |text, (name, value)| text.replace(value, &format!("${name}"))))
        .into()
}

/// Overwrites, from `start` on, the secrets that a program printed to a log: those among `variables`,
/// the inherited ones, and the passwords in URLs.
pub(super) fn scrub(log: &Path, start: u64, variables: &[(String, String)]) -> Result<()> {
    const WINDOW: usize = 1 << 20;
    const OVERLAP: usize = 16 << 10;
    let secrets = variables.iter().filter(|(name, value)| is_secret(name, value)).chain(&*INHERITED);
    let values: String = secrets.map(|(_, value)| format!("|({})", regex::escape(value))).collect();
    let pattern = regex::bytes::Regex::new(&format!(r"://((?-u:[^/\s@])+)@{values}")).expect("escaped");
    let overwrite = || {
        let (file, mut window) = (File::options().read(true).write(true).open(log)?, vec![0; WINDOW]);
        for offset in (start..file.metadata()?.len()).step_by(WINDOW - OVERLAP) {
            let length = file.read_at(&mut window, offset)?;
            for found in pattern
                .captures_iter(&window[..length])
                .filter_map(|found| found.iter().skip(1).flatten().next())
            {
                file.write_all_at(&vec![b'*'; found.len()], offset + found.start() as u64)?;
            }
        }
        std::io::Result::Ok(())
    };
    overwrite().at("write", log)
}
