//! The settings under `scores`.

use std::collections::BTreeMap;

use crate::name::Name;

#[derive(Debug, Clone, PartialEq)]
pub struct Scores {
    pub keep_days: u32,
    /// In the order of their names.
    pub by: Vec<Label>,
    pub metrics: BTreeMap<Name, Metric>,
}

/// Something that history can be split by, such as the version.
#[derive(Debug, Clone, PartialEq)]
pub struct Label {
    pub name: Name,
    /// The first of these that a record has gives the value. With none, it is the model of the last model call.
    pub attributes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Metric {
    /// The lowest and the highest score that the judge can give.
    pub range: Option<(f64, f64)>,
    pub lower_is_better: bool,
    /// A share of the range.
    pub tolerance: f64,
    /// What the judge's words stand for. The words are in lower case.
    pub words: BTreeMap<String, f64>,
}

impl Metric {
    pub const DEFAULT: &Self = &Self { range: None, lower_is_better: false, tolerance: 0.02, words: BTreeMap::new() };
}

impl Scores {
    pub fn metric(&self, name: &str) -> &Metric {
        self.metrics.get(name).unwrap_or(Metric::DEFAULT)
    }
}

impl Label {
    pub fn is_model(&self) -> bool {
        self.attributes.is_empty()
    }
}
