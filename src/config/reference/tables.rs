//! The tables of the reference page.

use crate::config::keys::{FILE, GRPC, HTTP, MATCH, OTLP, ROUTE, SOURCE, TOP};
use crate::config::kind::{Absent, Key, Kind};

pub(super) fn all() -> String {
    let mut page = table("Top level", TOP.iter().map(|key| row(key.name, key)).collect());
    for key in TOP {
        if let Kind::Section(keys) = key.kind {
            page += &table(&format!("`{}`", key.name), rows("", keys));
        }
    }
    let others = [
        ("A match", MATCH),
        ("Every exporter", ROUTE),
        ("`otlp_grpc` exporters", GRPC),
        ("`otlp_http` exporters", HTTP),
        ("Both OTLP exporters", OTLP),
        ("`file` exporters", FILE),
        ("Every source", SOURCE),
    ];
    page + &others.map(|(title, keys)| table(title, rows("", keys))).concat()
}

fn table(title: &str, rows: String) -> String {
    format!("\n### {title}\n\n| key | type | default | meaning |\n|---|---|---|---|\n{rows}")
}

fn rows(prefix: &str, keys: &[Key]) -> String {
    let with_those_beneath = |key: &Key| {
        let path = format!("{prefix}{}", key.name);
        row(&path, key) + &beneath(&path, key.kind)
    };
    keys.iter().map(with_those_beneath).collect()
}

fn beneath(path: &str, kind: Kind) -> String {
    match kind {
        Kind::Section(keys) => rows(&format!("{path}."), keys),
        Kind::List(item) => beneath(&format!("{path}[]"), *item),
        Kind::Map(value) => beneath(&format!("{path}.NAME"), *value),
        Kind::OrMap(_, map) => beneath(path, *map),
        _ => String::new(),
    }
}

fn row(path: &str, key: &Key) -> String {
    let default = match key.absent {
        Absent::Is(yaml) => format!("`{yaml}`"),
        Absent::Unset => String::new(),
        Absent::Required => "required".into(),
    };
    format!("| `{path}` | {} | {default} | {} |\n", type_name(key.kind), key.about)
}

fn type_name(kind: Kind) -> String {
    match kind {
        Kind::Text | Kind::AnyText => "text".into(),
        Kind::Bool => "boolean".into(),
        Kind::Whole { min, max } => format!("{min} to {max}"),
        Kind::Number => "number".into(),
        Kind::Rate => "0 to 1".into(),
        Kind::Usd => "USD > 0".into(),
        Kind::Duration { zero: true } => "duration".into(),
        Kind::Duration { zero: false } => "duration > 0".into(),
        Kind::Choice(choices) => format!("`{}`", choices.join("`, `")),
        Kind::List(Kind::Section(_)) => "list".into(),
        Kind::List(item) => format!("list of {}", type_name(*item)),
        Kind::Map(_) | Kind::Headers | Kind::Exporters => "map".into(),
        Kind::Section(_) => "section".into(),
        Kind::OrMap(plain, _) => format!("{}, or map", type_name(*plain)),
        Kind::Match => "[match](#a-match)".into(),
    }
}
