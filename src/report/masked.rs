//! A record without secrets.

use serde_json::Value;

use crate::process::mask;
use crate::record::Record;

/// What later commands read back, and so must stay exact. None of it holds a variable's value:
/// a source's address and a run's flags lose their secrets before they are entered.
const EXACT: [&str; 7] = ["command", "verdict", "subject", "variants", "published", "archives", "folder"];

impl Record {
    /// The record as it may be written or shown.
    pub(crate) fn masked(&self) -> Self {
        let mut json = serde_json::to_value(self).expect("a record is plain data with UTF-8 paths");
        mask_texts(&mut json);
        serde_json::from_value(json).unwrap_or_else(|_| self.clone())
    }
}

fn mask_texts(json: &mut Value) {
    match json {
        Value::String(text) => *text = mask(text).into(),
        Value::Array(items) => items.iter_mut().for_each(mask_texts),
        Value::Object(fields) => fields
            .iter_mut()
            .filter(|(key, _)| !EXACT.contains(&key.as_str()))
            .for_each(|(_, field)| mask_texts(field)),
        _ => {}
    }
}
