//! The recipe's JSON schema, for editors.

use schemars::transform::{RecursiveTransform, Transform};
use schemars::{Schema, json_schema};

use super::Recipe;

/// A JSON schema that describes `pgoforge.toml`.
pub fn recipe_schema() -> String {
    let mut schema = schemars::schema_for!(Recipe);
    RecursiveTransform(as_written).transform(&mut schema);
    serde_json::to_string_pretty(&schema).expect("a schema is JSON") + "\n"
}

/// A list of plain values may be written as its one item. Defaults are not stored as they are written.
fn as_written(schema: &mut Schema) {
    schema.remove("default");
    let kind =
        schema.get("items").and_then(|items| items.get("type")).filter(|kind| kind.is_string()).cloned();
    if let Some(kind) = kind.filter(|kind| kind != "array") {
        schema.insert("type".into(), serde_json::json!(["array", kind]));
    }
}

/// Any TOML scalar, which is read as text.
pub(super) fn scalar() -> Schema {
    json_schema!({ "type": ["string", "number", "boolean"] })
}
