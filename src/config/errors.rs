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

#[derive(Debug)]
struct Problem {
    /// Empty when it concerns the whole file.
    key: String,
    message: String,
}

impl ConfigErrors {
    pub(super) fn whole_file(file: &Path, message: String) -> Self {
        Self { file: file.to_owned(), errors: vec![Problem { key: String::new(), message }] }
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
        self.errors.borrow_mut().push(Problem { key: key.to_owned(), message: message.into() });
    }

    pub fn warn(&self, key: &str, message: impl Into<String>) {
        self.warnings.borrow_mut().push(Problem { key: key.to_owned(), message: message.into() });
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
