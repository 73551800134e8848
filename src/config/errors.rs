//! Everything that is wrong with a file, gathered before any of it is shown.

use std::cell::RefCell;
use std::fmt;
use std::path::{Path, PathBuf};

/// Every error in one configuration file, a line each.
#[derive(Debug, thiserror::Error)]
pub struct ConfigErrors {
    file: PathBuf,
    errors: Vec<Problem>,
}

#[derive(Debug, Clone)]
struct Problem {
    /// Empty when it concerns the whole file.
    key: String,
    message: String,
    is_unset_variable: bool,
}

impl Problem {
    fn new(key: &str, message: impl Into<String>) -> Self {
        Self { key: key.to_owned(), message: message.into(), is_unset_variable: false }
    }

    fn is_within(&self, section: &str) -> bool {
        self.key.strip_prefix(section).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

impl ConfigErrors {
    pub(super) fn whole_file(file: &Path, message: String) -> Self {
        Self { file: file.to_owned(), errors: vec![Problem::new("", message)] }
    }

    /// The errors in one section, if it has any.
    pub(super) fn within(&self, section: &str) -> Option<Self> {
        let errors: Vec<_> = self.errors.iter().filter(|error| error.is_within(section)).cloned().collect();
        (!errors.is_empty()).then(|| Self { file: self.file.clone(), errors })
    }
}

impl fmt::Display for ConfigErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.errors.iter().map(|error| format!("{}: {error}", self.file.display())).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key.as_str() {
            "" => f.write_str(&self.message),
            key => write!(f, "{key}: {}", self.message),
        }
    }
}

#[derive(Default)]
pub(super) struct Problems {
    errors: RefCell<Vec<Problem>>,
    warnings: RefCell<Vec<Problem>>,
}

impl Problems {
    pub fn error(&self, key: &str, message: impl Into<String>) {
        self.errors.borrow_mut().push(Problem::new(key, message));
    }

    pub fn unset_variable(&self, key: &str, message: String) {
        self.errors.borrow_mut().push(Problem { is_unset_variable: true, ..Problem::new(key, message) });
    }

    /// Removes the errors that only say that a variable in one of these sections is not set.
    pub fn take_unset_variables(&self, file: &Path, sections: &[&str]) -> ConfigErrors {
        let is_excused = |error: &mut Problem| error.is_unset_variable && sections.iter().any(|it| error.is_within(it));
        ConfigErrors { file: file.to_owned(), errors: self.errors.borrow_mut().extract_if(.., is_excused).collect() }
    }

    pub fn warn(&self, key: &str, message: impl Into<String>) {
        self.warnings.borrow_mut().push(Problem::new(key, message));
    }

    /// The warnings, unless there is an error.
    pub fn into_warnings(self, file: &Path) -> Result<Vec<String>, ConfigErrors> {
        let errors = self.errors.into_inner();
        if !errors.is_empty() {
            return Err(ConfigErrors { file: file.to_owned(), errors });
        }
        Ok(self.warnings.into_inner().iter().map(Problem::to_string).collect())
    }
}
