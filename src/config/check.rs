//! Holds a document against the table of keys.

use std::collections::HashSet;
use std::time::Duration;

use super::errors::Problems;
use super::expand::{ExpandError, expand};
use super::field::{Field, Value};
use super::kind::{Absent, Key, Kind};
use super::yaml::{self, Node};
use super::{Env, hints, keys};

/// Above any real setting, and below a month, which is what `1M` would mean if typed for `1m`.
const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);
/// Timers count no finer.
const SHORTEST: Duration = Duration::from_millis(1);

type Entries = [(String, Node)];

pub(super) fn document(node: &Node, env: Env<'_>, problems: &Problems) -> Field {
    Checker { env, problems }.field(String::new(), Some(node), Kind::Section(keys::TOP), Absent::Unset)
}

struct Checker<'a> {
    env: Env<'a>,
    problems: &'a Problems,
}

impl Checker<'_> {
    fn field(&self, path: String, node: Option<&Node>, kind: Kind, absent: Absent) -> Field {
        let value = match node.map_or(Value::Unset, |node| self.value(&path, node, kind)) {
            Value::Unset => self.absent(&path, kind, absent),
            value => value,
        };
        Field { path, written: node.is_some(), value }
    }

    fn absent(&self, path: &str, kind: Kind, absent: Absent) -> Value {
        match (absent, kind) {
            (Absent::Is(default), _) => match yaml::read(default) {
                Ok(node) => self.value(path, &node, kind),
                Err(message) => self.invalid(path, message),
            },
            (Absent::Required, _) => self.invalid(path, format!("has no value; expected {}", kind.expected())),
            (Absent::Unset, Kind::Section(keys)) if keys.iter().all(|key| key.absent != Absent::Required) => {
                self.section(path, &[], keys)
            }
            (Absent::Unset, _) => Value::Unset,
        }
    }

    fn value(&self, path: &str, node: &Node, kind: Kind) -> Value {
        match (kind, node) {
            (_, Node::Null) => Value::Unset,
            (Kind::OrMap(_, map), Node::Map(_)) => self.value(path, node, *map),
            (Kind::OrMap(plain, _), _) => self.value(path, node, *plain),
            (Kind::Section(keys), Node::Map(entries)) => self.section(path, entries, keys),
            (Kind::Match, Node::Map(entries)) => self.section(path, entries, keys::MATCH),
            (Kind::Map(kind), Node::Map(entries)) => self.map(path, entries, *kind),
            (Kind::Headers, Node::Map(entries)) => self.headers(path, entries),
            (Kind::Exporters, Node::Map(entries)) => self.exporters(path, entries),
            (Kind::List(kind), Node::List(items)) => {
                let item = |(index, node)| self.field(format!("{path}[{index}]"), Some(node), *kind, Absent::Required);
                Value::List(items.iter().enumerate().map(item).collect())
            }
            (Kind::List(kind), Node::Scalar(_)) => {
                Value::List(vec![self.field(path.to_owned(), Some(node), *kind, Absent::Required)])
            }
            (_, Node::Scalar(written)) => match expand(written, self.env) {
                Ok(Some(text)) => {
                    scalar(&text, kind).unwrap_or_else(|| self.invalid(path, refusal(written, &text, kind)))
                }
                Ok(None) => Value::Unset,
                Err(unset @ ExpandError::Unset(_)) => {
                    self.problems.unset_variable(path, unset.to_string());
                    Value::Invalid
                }
                Err(error) => self.invalid(path, error.to_string()),
            },
            (_, Node::List(_)) => self.invalid(path, format!("expected {}, not a list", kind.expected())),
            (_, Node::Map(_)) => self.invalid(path, format!("expected {}, not a map", kind.expected())),
        }
    }

    fn section(&self, path: &str, entries: &Entries, keys: &[Key]) -> Value {
        for (name, _) in self.distinct(path, entries) {
            if keys.iter().all(|key| key.name != name) {
                self.problems.error(&join(path, hints::safe_to_show(name)), hints::unknown_key(path, name, keys));
            }
        }
        let field = |key: &Key| {
            let node = entries.iter().find(|(name, _)| name == key.name).map(|(_, node)| node);
            let path = join(path, key.name);
            let field = if node.is_none() && key.absent == Absent::Required {
                Field { value: self.invalid(&path, format!("is missing. {}", key.about)), path, written: false }
            } else {
                self.field(path, node, key.kind, key.absent)
            };
            (key.name.to_owned(), field)
        };
        Value::Map(keys.iter().map(field).collect())
    }

    fn map(&self, path: &str, entries: &Entries, kind: Kind) -> Value {
        let field = |(name, node): &(String, Node)| {
            if name.trim().is_empty() {
                self.problems.error(path, "a name is empty");
            } else if name.contains("${") {
                self.problems.error(&join(path, name), "environment variables are expanded in values, not in keys");
            }
            (name.clone(), self.field(join(path, name), Some(node), kind, Absent::Required))
        };
        Value::Map(self.distinct(path, entries).into_iter().map(field).collect())
    }

    fn headers(&self, path: &str, entries: &Entries) -> Value {
        let field = |(name, node): &(String, Node)| {
            // A name that is not one may be a whole `name=secret` pair, so it is not shown.
            if http::HeaderName::try_from(name).is_err() {
                self.problems.error(path, "a header's name is not valid; write each as `name: value`");
                return None;
            }
            Some((name.clone(), self.field(join(path, name), Some(node), Kind::AnyText, Absent::Unset)))
        };
        Value::Map(self.distinct(path, entries).into_iter().filter_map(field).collect())
    }

    fn exporters(&self, path: &str, entries: &Entries) -> Value {
        let field = |(name, node): &(String, Node)| {
            let path = join(path, name);
            let Some(known) = keys::exporter_type(name) else {
                self.problems.error(&path, hints::unknown_exporter(name));
                return None;
            };
            if name.ends_with('/') || name.contains(|letter: char| letter.is_whitespace() || letter.is_control()) {
                self.problems.error(&path, "expected TYPE or TYPE/name, with no spaces");
            }
            let keys = known.keys.concat();
            let value = match node {
                Node::Null => self.section(&path, &[], &keys),
                Node::Map(entries) => self.section(&path, entries, &keys),
                _ => self.invalid(&path, format!("expected a map with the keys {}", super::kind::names(&keys))),
            };
            Some((name.clone(), Field { path, written: true, value }))
        };
        Value::Map(self.distinct(path, entries).into_iter().filter_map(field).collect())
    }

    fn distinct<'e>(&self, path: &str, entries: &'e Entries) -> Vec<&'e (String, Node)> {
        let mut seen = HashSet::new();
        let (first, repeated): (Vec<_>, Vec<_>) = entries.iter().partition(|(name, _)| seen.insert(name));
        for (name, _) in repeated {
            self.problems.error(&join(path, hints::safe_to_show(name)), "is written twice; keep one");
        }
        first
    }

    fn invalid(&self, path: &str, message: String) -> Value {
        self.problems.error(path, message);
        Value::Invalid
    }
}

fn join(path: &str, name: &str) -> String {
    let name = name.escape_debug();
    if path.is_empty() { name.to_string() } else { format!("{path}.{name}") }
}

fn scalar(text: &str, kind: Kind) -> Option<Value> {
    let trimmed = text.trim();
    let number = || trimmed.parse::<f64>().ok().filter(|number| number.is_finite());
    match kind {
        Kind::AnyText => Some(Value::Text(text.to_owned())),
        Kind::Text => (!trimmed.is_empty()).then(|| Value::Text(trimmed.to_owned())),
        Kind::Bool => trimmed.to_ascii_lowercase().parse().ok().map(Value::Bool),
        // Read as a float because templating tools write 20971520 as 2.097152e+07.
        Kind::Whole { min, max } => number()
            .filter(|number| number.fract() == 0.0 && (min as f64..=max as f64).contains(number))
            .map(|number| Value::Whole(number as u64)),
        Kind::Number => number().map(Value::Number),
        Kind::Rate => number().filter(|rate| (0.0..=1.0).contains(rate)).map(|rate| Value::Number(rate.abs())),
        Kind::Usd => number().filter(|usd| *usd > 0.0).map(Value::Number),
        Kind::Duration { zero } => humantime::parse_duration(trimmed)
            .ok()
            .filter(|duration| *duration <= LONGEST && (zero || *duration >= SHORTEST))
            .map(Value::Duration),
        Kind::Choice(choices) => choices.contains(&trimmed).then(|| Value::Text(trimmed.to_owned())),
        Kind::List(_) | Kind::Map(_) | Kind::Section(_) | Kind::OrMap(..) => None,
        Kind::Headers | Kind::Match | Kind::Exporters => None,
    }
}

/// Shows what the file says, never what a variable held, and nothing where a secret might be misplaced.
fn refusal(written: &str, text: &str, kind: Kind) -> String {
    let expected = kind.expected();
    match kind {
        _ if text.trim().is_empty() => format!("is empty; expected {expected}"),
        Kind::Map(_) | Kind::Section(_) | Kind::Headers | Kind::Match | Kind::Exporters => {
            format!("expected {expected}, not a single value{}", yaml::no_break_advice(written))
        }
        _ if written.contains("${") => format!("expected {expected}, not the value of {written}"),
        _ => format!("expected {expected}, not {written:?}"),
    }
}
