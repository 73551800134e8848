//! What an exporter takes out of all that it sends.

use std::ops::Deref;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Redaction {
    /// Their matches are replaced.
    pub values: Vec<ValuePattern>,
    /// They are removed.
    pub attributes: Vec<AttributeName>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ValuePattern {
    Email,
    Card,
    Phone,
    Regex(Expression),
}

#[derive(Debug, Clone, PartialEq)]
pub enum AttributeName {
    /// It may reach into the value: `metadata#user`.
    Exact(String),
    Regex(Expression),
}

/// A regular expression. Two are equal if they are written alike.
#[derive(Debug, Clone)]
pub struct Expression(pub regex::Regex);

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Deref for Expression {
    type Target = regex::Regex;

    fn deref(&self) -> &regex::Regex {
        &self.0
    }
}
