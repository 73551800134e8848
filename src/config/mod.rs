//! YAML in, validated settings out.
//!
//! `yaml` reads the text, `check` holds it against the table in `keys`, and `build` makes settings of
//! the result. Each step notes what is wrong and goes on, so that one run shows every error.

mod address;
mod build;
mod check;
mod errors;
mod expand;
mod field;
mod hidden_rules;
mod hints;
mod keys;
mod kind;
mod offline;
mod redaction;
#[cfg(test)]
mod reference;
mod restart;
mod scores;
mod settings;
mod sources;
#[cfg(test)]
mod tests;
mod warnings;
mod yaml;

use std::path::Path;

pub use errors::ConfigErrors;
use errors::Problems;
pub use offline::Offline;
pub use redaction::{AttributeName, Expression, Redaction, ValuePattern};
pub use scores::{Label, Metric, Scores};
pub use settings::*;
pub use sources::{Platform, Source};

/// Looks up an environment variable.
type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Debug)]
pub struct Loaded {
    pub settings: Settings,
    /// Settings that are valid but probably not what was meant, each starting with its key.
    pub warnings: Vec<String>,
}

/// Reads the file, or gives the defaults when there is none.
pub fn load(path: Option<&Path>) -> Result<Loaded, ConfigErrors> {
    let env = |name: &str| std::env::var(name).ok();
    let Some(path) = path else { return parse("", Path::new("the defaults"), &env) };
    parse(&read(path)?, path, &env)
}

fn read(path: &Path) -> Result<String, ConfigErrors> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| ConfigErrors::whole_file(path, format!("cannot read the file: {error}")))?;
    // A failed copy leaves an empty file, and the defaults would take every span and forward none.
    if text.trim_start_matches('\u{feff}').trim().is_empty() {
        return Err(ConfigErrors::whole_file(path, "the file is empty; for the defaults, leave out --config".into()));
    }
    Ok(text)
}

/// `file` is only named in errors.
pub fn parse(text: &str, file: &Path, env: Env<'_>) -> Result<Loaded, ConfigErrors> {
    let problems = Problems::default();
    let settings = settings(text, file, env, &problems)?;
    // Not so for `replay`, which keeps no payload.
    if !settings.records.keep_skipped.is_zero() && settings.storage.is_none() {
        problems.error("records.keep_skipped", "needs `storage`, where the records are kept; set storage.directory");
    }
    let mut warnings = problems.into_warnings(file)?;
    warnings.extend(warnings::about(&settings));
    warnings.extend(warnings::unused_proxy(&settings, env));
    Ok(Loaded { settings, warnings })
}

fn settings(text: &str, file: &Path, env: Env<'_>, problems: &Problems) -> Result<Settings, ConfigErrors> {
    let document = yaml::read(text).map_err(|message| ConfigErrors::whole_file(file, message))?;
    Ok(build::settings(&check::document(&document, env, problems), problems))
}

#[cfg(test)]
pub fn from_yaml(text: &str) -> Settings {
    parse(text, Path::new("test.yaml"), &|_| None).unwrap_or_else(|errors| panic!("{errors}")).settings
}
