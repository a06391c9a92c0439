//! Names that stand for the store's and the project's paths, so that steps hold when either moves.

use std::path::Path;

use super::files;

/// Private-use characters, which no path has.
const NAMES: [&str; 2] = ["\u{e000}store", "\u{e000}project"];

#[derive(Clone, Debug, Default)]
pub struct Aliases(Vec<(String, &'static str)>);

impl Aliases {
    pub(super) fn new(store: &Path, project: Option<&Path>) -> Self {
        let project = project.filter(|folder| folder.parent().is_some() && !folder.starts_with(store));
        Self([store].into_iter().chain(project).map(files::text_of).zip(NAMES).collect())
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (path, name)| {
            let mut pieces = text.split(path);
            let first = pieces.next().unwrap_or_default().to_string();
            pieces.fold(first, |whole, rest| {
                let is_longer = rest.starts_with(|next: char| next.is_alphanumeric() || "._-".contains(next));
                whole + if is_longer { path } else { name } + rest
            })
        })
    }

    pub fn restore(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (path, name)| text.replace(name, path))
    }

    /// Whether `text` names the project's folder, other than on the way to the store.
    pub fn names_project(&self, text: &str) -> bool {
        self.hide(text).contains(NAMES[1])
    }

    /// The paths themselves.
    pub fn paths(&self) -> Vec<&str> {
        self.0.iter().map(|(path, _)| path.as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_follows_both_folders_to_their_new_places() {
        let at = |project: &str| Aliases::new(&Path::new(project).join("store"), Some(project.as_ref()));
        let hidden = at("/app").hide("-I/app/store/x /app/main.c /apple /app");
        assert_eq!(at("/b").restore(&hidden), "-I/b/store/x /b/main.c /apple /b");
    }
}
