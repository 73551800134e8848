//! A checked document: values have their types, and defaults are filled in.

use std::time::Duration;

use super::keys;
use super::kind::{Key, Kind};

#[derive(Debug)]
pub(super) struct Field {
    /// From the top of the file, such as `sampling.rules[0].name`.
    pub path: String,
    /// Whether the file names it, even as null.
    pub written: bool,
    pub value: Value,
}

#[derive(Debug)]
pub(super) enum Value {
    Unset,
    /// Already reported. It reads as unset, so that the rest can still be checked.
    Invalid,
    Text(String),
    Bool(bool),
    Whole(u64),
    Number(f64),
    Duration(Duration),
    List(Vec<Field>),
    Map(Vec<(String, Field)>),
}

static UNSET: Field = Field { path: String::new(), written: false, value: Value::Unset };
static INVALID: Field = Field { path: String::new(), written: false, value: Value::Invalid };

impl Field {
    /// A key of this section. Inside an invalid section, every key is invalid.
    ///
    /// Sections of one family share a builder, so a key of another reads as unset. A key of none is a slip.
    #[track_caller]
    pub fn at(&self, key: &str) -> &Self {
        match self.entries().iter().find(|(name, _)| name == key) {
            Some((_, field)) => field,
            None if matches!(self.value, Value::Invalid) => &INVALID,
            None => {
                debug_assert!(!matches!(self.value, Value::Map(_)) || is_declared(key), "no section has a key `{key}`");
                &UNSET
            }
        }
    }

    /// True of an invalid value too: it is wrong, not missing.
    pub fn is_set(&self) -> bool {
        !matches!(self.value, Value::Unset)
    }

    pub fn is(&self, choice: &str) -> bool {
        self.text() == Some(choice)
    }

    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn flag(&self) -> Option<bool> {
        if let Value::Bool(flag) = self.value { Some(flag) } else { None }
    }

    pub fn whole(&self) -> Option<u64> {
        if let Value::Whole(whole) = self.value { Some(whole) } else { None }
    }

    pub fn number(&self) -> Option<f64> {
        if let Value::Number(number) = self.value { Some(number) } else { None }
    }

    pub fn duration(&self) -> Option<Duration> {
        if let Value::Duration(duration) = self.value { Some(duration) } else { None }
    }

    /// A size, given in units of this many bytes.
    pub fn size(&self, unit: usize) -> usize {
        usize::try_from(self.whole().unwrap_or_default()).unwrap_or(usize::MAX).saturating_mul(unit)
    }

    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn is_empty_list(&self) -> bool {
        matches!(&self.value, Value::List(items) if items.is_empty())
    }

    pub fn texts(&self) -> Vec<String> {
        self.items().iter().filter_map(Self::text).map(str::to_owned).collect()
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }
}

fn is_declared(name: &str) -> bool {
    fn within(kind: &Kind, name: &str) -> bool {
        match kind {
            Kind::Section(keys) => among(keys, name),
            Kind::List(kind) | Kind::Map(kind) => within(kind, name),
            Kind::OrMap(plain, map) => within(plain, name) || within(map, name),
            _ => false,
        }
    }
    fn among(keys: &[Key], name: &str) -> bool {
        keys.iter().any(|key| key.name == name || within(&key.kind, name))
    }
    let of_exporters = keys::EXPORTER_TYPES.iter().flat_map(|known| known.keys);
    [keys::TOP, keys::MATCH].iter().chain(of_exporters).any(|keys| among(keys, name))
}

#[cfg(test)]
mod tests {
    use crate::config::{Problems, check, yaml};

    #[test]
    #[should_panic = "no section has a key `setle`"]
    fn a_misspelt_key_in_the_builder_fails_every_test() {
        check::document(&yaml::read("").unwrap(), &|_| None, &Problems::default()).at("records").at("setle");
    }
}
