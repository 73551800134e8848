mod environment;
mod errors;
mod exporters;
mod restart;
mod rules;
mod scores;
mod sections;
mod spelling;
mod warnings;

use std::path::Path;

use super::{ConfigErrors, Loaded, parse};

fn with_env(text: &str, env: &[(&str, &str)]) -> Result<Loaded, ConfigErrors> {
    let lookup = |name: &str| env.iter().find(|(set, _)| *set == name).map(|(_, value)| (*value).to_owned());
    parse(text, Path::new("my.yaml"), &lookup)
}

fn errors_of(text: &str) -> String {
    with_env(text, &[]).expect_err(text).to_string()
}

/// Exactly one error, so that a single mistake is never reported as several.
#[track_caller]
fn assert_refused(text: &str, key: &str, words: &str) {
    let errors = errors_of(text);
    assert_eq!(errors.lines().count(), 1, "{text}\n{errors}");
    assert!(errors.starts_with(&format!("my.yaml: {key}: ")) && errors.contains(words), "{text}\n{errors}");
}
