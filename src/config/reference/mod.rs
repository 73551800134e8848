//! Writes the JSON Schema and the reference tables from the table of keys, and keeps the committed
//! copies honest. `UPDATE_REFERENCE=1 cargo test --lib config::reference` rewrites them.

mod schema;
mod tables;

use std::path::{Path, PathBuf};

const START: &str =
    "<!-- Generated from src/config/keys.rs: UPDATE_REFERENCE=1 cargo test --lib config::reference -->\n";

fn in_project(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(file)
}

/// Git may check files out with CRLF.
fn committed(file: &str) -> String {
    std::fs::read_to_string(in_project(file)).unwrap_or_default().replace("\r\n", "\n")
}

fn assert_current(file: &str, generated: &str) {
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        std::fs::write(in_project(file), generated).unwrap();
    }
    assert!(committed(file) == generated, "{file} is stale: run UPDATE_REFERENCE=1 cargo test --lib config::reference");
}

#[test]
fn the_json_schema_is_current() {
    assert_current("config/evalsieve.schema.json", &format!("{:#}\n", schema::document()));
}

#[test]
fn the_reference_tables_are_current() {
    let page = committed("docs/configuration.md");
    let (prose, _) = page.split_once(START).expect("the page marks where its tables start");
    assert_current("docs/configuration.md", &format!("{prose}{START}{}", tables::all()));
}
