//! The terms in which the table of keys is written.

#[derive(Debug, Clone, Copy)]
pub(super) struct Key {
    pub name: &'static str,
    pub kind: Kind,
    pub absent: Absent,
    /// Markdown, for the reference page and the JSON Schema.
    pub about: &'static str,
}

/// What holds when a key is left out, or is null.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Absent {
    /// This YAML.
    Is(&'static str),
    /// Nothing; or, for a section, the defaults of its keys.
    Unset,
    Required,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Kind {
    /// Not empty, and never shown in an error.
    Text,
    /// May be empty.
    AnyText,
    Bool,
    Whole {
        min: u64,
        max: u64,
    },
    Number,
    Rate,
    Usd,
    Duration {
        zero: bool,
    },
    Choice(&'static [&'static str]),
    /// One item may stand for a list of one.
    List(&'static Kind),
    /// From names that the user chooses.
    Map(&'static Kind),
    Section(&'static [Key]),
    /// The first, unless a map is written.
    OrMap(&'static Kind, &'static Kind),
    Headers,
    /// The one section that can hold itself.
    Match,
    Exporters,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Transport {
    Debug,
    File,
    Grpc,
    Http,
}

pub(super) struct ExporterType {
    pub transport: Transport,
    /// The name, then its aliases.
    pub names: &'static [&'static str],
    pub keys: &'static [&'static [Key]],
}

impl Kind {
    /// Completes "expected …".
    pub fn expected(self) -> String {
        match self {
            Self::Text | Self::AnyText => "text".into(),
            Self::Bool => "true or false".into(),
            Self::Whole { min, max } => format!("a whole number from {min} to {max}"),
            Self::Number => "a number".into(),
            Self::Rate => "a rate from 0 to 1, such as 0.1 for 10%".into(),
            Self::Usd => "a number of USD above 0, such as 20 or 0.004".into(),
            Self::Duration { zero: true } => "a duration of at most 30 days, such as 500ms, 5s or 1m30s".into(),
            Self::Duration { zero: false } => "a duration from 1ms to 30 days, such as 500ms, 5s or 1m30s".into(),
            Self::Choice(choices) => format!("one of {}", choices.join(", ")),
            Self::List(_) => "a list".into(),
            Self::Map(_) | Self::Headers => "a map of `name: value` pairs".into(),
            Self::Section(keys) => format!("a map with the keys {}", names(keys)),
            Self::OrMap(plain, _) => format!("{}, or a map", plain.expected()),
            Self::Match => Self::Section(super::keys::MATCH).expected(),
            Self::Exporters => "a map from TYPE or TYPE/name to that exporter's settings".into(),
        }
    }
}

pub(super) fn names(keys: &[Key]) -> String {
    keys.iter().map(|key| key.name).collect::<Vec<_>>().join(", ")
}
