//! Keeping passwords and tokens out of logs, messages and records.
//!
//! A variable is a secret if its name says so. The recipe's other variables may be secrets too, but
//! their values may also be common words, so they are masked only in text that is never read back.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{LazyLock, RwLock};

use regex::Regex;

use crate::error::{At, Result};

#[derive(Clone, Copy, PartialEq)]
enum Secrecy {
    /// Its name is that of a secret.
    Certain,
    Possible,
}

#[derive(Clone, PartialEq)]
struct Secret {
    name: String,
    value: String,
    secrecy: Secrecy,
}

/// The secrets of pgoforge's own environment, and the variables of each recipe that it has read.
static KNOWN: LazyLock<RwLock<Vec<Secret>>> = LazyLock::new(|| {
    let inherited = std::env::vars_os().flat_map(|(name, value)| {
        name.to_str().zip(value.to_str()).map_or_default(|(name, value)| Secret::spellings(name, value))
    });
    RwLock::new(inherited.filter(|secret| secret.secrecy == Secrecy::Certain).collect())
});

impl Secret {
    /// The value as it is, and as a JSON or TOML string holds it. None if it is no secret.
    fn spellings(name: &str, value: &str) -> Vec<Self> {
        // A shorter value would be found all over.
        let (secrecy, shortest) =
            if names_a_secret(name) { (Secrecy::Certain, 6) } else { (Secrecy::Possible, 8) };
        // Where a key or a socket is kept is no secret, but a token in base 64 can start with `/` too.
        let is_path = value.starts_with('/') && Path::new(value).exists();
        if value.trim().len() < shortest || is_path {
            return Vec::new();
        }
        let quoted = serde_json::Value::from(value).to_string();
        let mut spellings = vec![value.trim(), quoted[1..quoted.len() - 1].trim()];
        spellings.dedup();
        spellings.into_iter().map(|value| Self { name: name.into(), value: value.into(), secrecy }).collect()
    }
}

fn names_a_secret(name: &str) -> bool {
    // The short marks count only as whole words, or `GIT_AUTHOR_NAME` and `KEYBOARD` would be secrets.
    static MARKS: LazyLock<Regex> = LazyLock::new(|| {
        let anywhere = "TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)KEY";
        Regex::new(&format!("(?i){anywhere}|(^|_)(KEY|AUTH|AUTHORIZATION|PASS|PAT|COOKIE)($|_)|_PWD$"))
            .expect("valid")
    });
    MARKS.is_match(name)
}

/// Has the value of one of a recipe's variables masked from now on.
pub fn conceal(name: &str, value: &str) {
    let mut known = KNOWN.write().expect("no holder panics");
    for secret in Secret::spellings(name, value) {
        if !known.contains(&secret) {
            known.push(secret);
        }
    }
}

/// The known secrets and those among `variables`. The longest come first, since one may hold another.
fn secrets(variables: &[(String, String)]) -> Vec<Secret> {
    let mut all = KNOWN.read().expect("no holder panics").clone();
    all.extend(variables.iter().flat_map(|(name, value)| Secret::spellings(name, value)));
    all.sort_by_key(|secret| Reverse(secret.value.len()));
    all
}

fn without<'a>(text: &'a str, secrets: impl IntoIterator<Item = Secret>) -> Cow<'a, str> {
    static URL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"://(?:[^/\s]*@)?([^\s?]*)(?:\?\S*)?").expect("valid"));
    let mut text = Cow::from(text);
    for Secret { name, value, .. } in secrets {
        if text.contains(&value) {
            text = text.replace(&value, &format!("${name}")).into();
        }
    }
    if text.contains("://") { URL.replace_all(&text, "://$1").into_owned().into() } else { text }
}

/// Removes the values of secrets from `text`, and the user name, password and query from each URL.
pub fn redact(text: &str) -> Cow<'_, str> {
    without(text, secrets(&[]).into_iter().filter(|secret| secret.secrecy == Secrecy::Certain))
}

/// As [`redact`], and without the values of the recipe's other variables either.
pub fn mask(text: &str) -> Cow<'_, str> {
    mask_with(text, &[])
}

/// As [`mask`], with one command's own `variables`.
pub(super) fn mask_with<'a>(text: &'a str, variables: &[(String, String)]) -> Cow<'a, str> {
    without(text, secrets(variables))
}

/// Overwrites, from `start` on, the values that [`mask_with`] hides and the passwords in URLs.
pub(super) fn scrub(log: &Path, start: u64, variables: &[(String, String)]) -> Result<()> {
    const WINDOW: usize = 1 << 20;
    const OVERLAP: usize = 16 << 10;
    let values: String =
        secrets(variables).iter().map(|secret| format!("|({})", regex::escape(&secret.value))).collect();
    // LLVM's list of the functions whose counts it applied is read back, and a name may hold a value.
    let pattern = regex::bytes::RegexBuilder::new(&format!(
        r"(?m:^Dump Function \S+ Hash: )|://((?-u:[^/\s@])+)@{values}"
    ))
    .size_limit(usize::MAX)
    .build()
    .expect("escaped");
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_by_its_name_with_or_without_underscores() {
        for name in ["PGPASSWORD", "MYSQL_PWD", "npm_config__authToken", "SSH_KEY", "DB_PASS", "APIKEY"] {
            assert!(names_a_secret(name), "{name}");
        }
        for name in ["PWD", "OLDPWD", "PATH", "GIT_AUTHOR_NAME", "KEYBOARD", "LLVM_PASSES"] {
            assert!(!names_a_secret(name), "{name}");
        }
    }

    #[test]
    fn a_value_is_masked_whole_in_each_spelling_unless_it_is_a_path_that_exists() {
        let variables =
            [("A", "open\"sesame"), ("B", "open\"sesame-2"), ("C", "/wJalr/K7"), ("D", "/dev/null")];
        let variables = variables.map(|(name, value)| (name.to_string(), value.to_string()));
        let masked = mask_with(r#"open"sesame-2 open\"sesame /wJalr/K7 /dev/null"#, &variables);
        assert_eq!(masked, "$B $A $C /dev/null");
    }
}
