//! The shape of the code: folders import only downwards, and the core does nothing but compute.

use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// From the top. Each may use those after it.
const LAYERS: &[&str] = &[
    "cli",
    "service", // wiring
    "admin",
    "receive",
    "sources",
    "export",
    "ledger",
    "store",
    "archive", // each talks to one kind of thing
    "server",
    "client",
    "tls",
    "logging",
    "clock",  // and these to the system, for them
    "format", // what is stored and shared
    "engine",
    "record",
    "route",
    "quality",
    "redact",
    "otlp",
    "memory",
    "config",
    "conventions",
    "sampling", // the core
    "calendar",
    "tray",
    "name",
    "time",
];
const TOP_OF_THE_CORE: &str = "format";
/// It reads the file and the environment, and hands the core plain settings.
const BESIDE_THE_CORE: &str = "config";

const EFFECTS: &[(&str, &str)] = &[
    ("files or sockets", r"std::(fs|net|env|process|thread)\b|\bFile::|tokio::(fs|net|io|task|time|spawn)"),
    ("await", r"\.await\b|\basync\b"),
    ("a clock", r"\b(Instant|SystemTime|Timestamp|Zoned)::now\b"),
    ("process-wide state", r"thread_local!|\bstatic\b \w+:.*\b(Atomic\w+|Mutex|RwLock|OnceLock|RandomState)\b"),
    ("randomness", r"\brand::(random|rng)\b"),
    ("the log", r"tracing::|\be?println!"),
];
/// `SamplingController::new` is the library's promise of a controller on the system's clock.
const EXCEPTION: &str = "Self::with_clock(config, SystemTime::now)";

/// Each file's layer, its path, and its code without comments and tests.
fn sources() -> Vec<(usize, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let names = files.filter_map(|path| Some(path.strip_prefix(&root).ok()?.to_str()?.strip_suffix(".rs")?.to_owned()));
    let is_code = |name: &String| !["lib", "main"].contains(&&**name) && !name.split('/').any(|part| part == "tests");
    let read = |name: String| {
        let text = std::fs::read_to_string(root.join(format!("{name}.rs"))).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code = Vec::from_iter(code.filter(|line| !line.trim_start().starts_with("//"))).join("\n");
        (layer(name.split('/').next().unwrap()), name, code)
    };
    names.filter(is_code).map(read).collect()
}

fn layer(name: &str) -> usize {
    LAYERS.iter().position(|layer| *layer == name).unwrap_or_else(|| panic!("give `{name}` its place in LAYERS"))
}

/// The top-level modules that the code names.
fn imports(code: &str) -> Vec<String> {
    let paths = Regex::new(r"\bcrate::(?:(\w+)|\{([^;]*)\};)").unwrap();
    let nested = Regex::new(r"::(\{[^}]*\}|[\w:]+(\{[^}]*\})?)").unwrap();
    let named = |found: regex::Captures<'_>| {
        let list = nested.replace_all(found.get(1).or(found.get(2)).unwrap().as_str(), "");
        Vec::from_iter(list.split(',').map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()))
    };
    paths.captures_iter(code).flat_map(named).collect()
}

#[test]
fn folders_import_only_downwards() {
    assert_eq!(imports("use crate::{a, b::{c, d}, e::F}; crate::g::h()"), ["a", "b", "e", "g"]);
    let mut faults = Vec::new();
    for (own, name, code) in sources() {
        faults.extend(imports(&code).iter().filter(|used| layer(used) < own).map(|used| format!("{name} uses {used}")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_core_has_no_effects() {
    let core = Vec::from_iter(sources().into_iter().filter(|(own, ..)| *own >= layer(TOP_OF_THE_CORE)));
    let mut faults = Vec::new();
    for (effect, pattern) in EFFECTS {
        let pattern = Regex::new(pattern).unwrap();
        for (_, name, code) in core.iter().filter(|(own, ..)| *own != layer(BESIDE_THE_CORE)) {
            let lines = code.lines().filter(|line| pattern.is_match(line) && line.trim() != EXCEPTION);
            faults.extend(lines.map(|line| format!("{name} uses {effect}: {}", line.trim())));
        }
    }
    assert!(core.len() > 50 && faults.is_empty(), "{faults:#?}");
}
