//! Reads YAML into a tree whose scalars are still text.
//!
//! Only a key's type can tell whether `1.10` is a number or an app's name, and whether `12e3` is a
//! password. The parser hands over a scalar's text only when asked for text, so the document is read
//! twice: for its shape, then for the text at each leaf.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, IgnoredAny, MapAccess, SeqAccess, Visitor};

const MERGE_KEY: &str = "<<";

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Node {
    Null,
    Scalar(String),
    List(Vec<Node>),
    /// In the file's order. A key written twice is here twice.
    Map(Vec<(String, Node)>),
}

pub(super) fn read(text: &str) -> Result<Node, String> {
    let text = text.trim_start_matches('\u{feff}');
    let parser = || serde_yaml::Deserializer::from_str(text);
    Node::deserialize(parser())
        .and_then(|shape| WithText(&shape).deserialize(parser()))
        .map_err(|error| format!("not valid YAML: {}{}", without_value(&error), advice(text, &error)))
}

/// The parser quotes a value that does not fit its `!!tag`, and that value may be a secret.
fn without_value(error: &serde_yaml::Error) -> String {
    let message = error.to_string();
    match message.split_once("invalid value: ") {
        Some((key, _)) => format!("{key}the value does not fit its !!tag"),
        None => message,
    }
}

/// The parser's own words do not name the usual causes.
fn advice(text: &str, error: &serde_yaml::Error) -> &'static str {
    let line = error.location().and_then(|at| text.lines().nth(at.line().saturating_sub(1))).unwrap_or_default();
    if line.chars().take_while(|letter| letter.is_whitespace()).any(|letter| letter != ' ') {
        "; indent with plain spaces, not tabs"
    } else if line.split_once("${").is_some_and(|(before, _)| before.contains(['{', '['])) {
        "; inside {…} or […], put \"${env:NAME}\" in quotes"
    } else if line.contains("*:") {
        "; put \"*\" in quotes"
    } else if line.starts_with("```") {
        "; remove the ``` lines that were pasted with it"
    } else {
        no_break_advice(text)
    }
}

/// Such a colon does not end a key, so the line is either not valid or one single value.
pub(super) fn no_break_advice(text: &str) -> &'static str {
    if text.contains(":\u{a0}") {
        "; a colon is followed by a no-break space, as in text pasted from a web page: type a plain one"
    } else {
        ""
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Shape)
    }
}

/// The first pass, which leaves every scalar empty.
struct Shape;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, _: $type) -> Result<Node, E> {
            Ok(Node::Scalar(String::new()))
        }
    )*};
}

impl<'de> Visitor<'de> for Shape {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars!(visit_bool: bool, visit_str: &str, visit_f64: f64);
    visit_scalars!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Node, A::Error> {
        Err(de::Error::custom("a value that starts with ! needs quotes"))
    }
}

/// The second pass, led by the first one's result.
struct WithText<'a>(&'a Node);

impl<'de> DeserializeSeed<'de> for WithText<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        match self.0 {
            Node::Null => IgnoredAny::deserialize(deserializer).map(|_| Node::Null),
            Node::Scalar(_) => String::deserialize(deserializer).map(Node::Scalar),
            Node::List(_) | Node::Map(_) => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for WithText<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let Node::List(shapes) = self.0 else { return Err(de::Error::invalid_type(de::Unexpected::Seq, &self)) };
        let items = shapes.iter().filter_map(|shape| items.next_element_seed(WithText(shape)).transpose());
        items.collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let Node::Map(shapes) = self.0 else { return Err(de::Error::invalid_type(de::Unexpected::Map, &self)) };
        let (mut own, mut merged) = (Vec::new(), Vec::new());
        for (key, shape) in shapes {
            entries.next_key::<IgnoredAny>()?;
            match entries.next_value_seed(WithText(shape))? {
                Node::List(sources) if key == MERGE_KEY => merged.extend(sources),
                source if key == MERGE_KEY => merged.push(source),
                value => own.push((key.clone(), value)),
            }
        }
        for source in merged {
            let Node::Map(source) = source else { return Err(de::Error::custom("<< takes a map, or a list of maps")) };
            let new: Vec<_> = source.into_iter().filter(|(key, _)| own.iter().all(|(taken, _)| taken != key)).collect();
            own.extend(new);
        }
        Ok(Node::Map(own))
    }
}
