//! Every configuration that the project ships or shows passes the real binary's `validate`.
//!
//! A YAML block in the docs is taken for a configuration, unless its first line is a comment that names
//! another kind of file, such as `# values.yaml` or `# collector.yaml`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const OTHER_FILES: &[&str] = &["values.yaml", "collector.yaml", "compose.yaml", "prometheus.yml", "kubernetes.yaml"];

struct Verdict {
    code: Option<i32>,
    output: String,
}

/// The environment holds only the variables that the file requires.
fn validate(file: &Path) -> Verdict {
    let text = fs::read_to_string(file).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_evalsieve"))
        .args(["validate", "--config"])
        .arg(file)
        .env_clear()
        .envs(required_variables(&text).map(|name| (name, stand_in(name))))
        .output()
        .unwrap();
    Verdict { code: output.status.code(), output: String::from_utf8([output.stdout, output.stderr].concat()).unwrap() }
}

fn validate_text(text: &str) -> Verdict {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("example.yaml");
    fs::write(&file, text).unwrap();
    validate(&file)
}

fn required_variables(text: &str) -> impl Iterator<Item = &str> {
    text.split("${env:").skip(1).filter_map(|rest| rest.split('}').next()).filter(|name| !name.contains(":-"))
}

fn stand_in(variable: &str) -> &'static str {
    if variable.ends_with("ENDPOINT") { "http://localhost:4319" } else { "stand-in" }
}

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(project().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

/// Each with the line on which it starts.
fn configuration_blocks(page: &str) -> Vec<(usize, String)> {
    let mut lines = page.lines().zip(1..);
    let mut blocks = Vec::new();
    while let Some((_, start)) = lines.find(|(line, _)| matches!(line.trim(), "```yaml" | "```yml")) {
        let block: Vec<_> = lines.by_ref().map(|(line, _)| line).take_while(|line| line.trim() != "```").collect();
        let comment = block.first().and_then(|line| line.trim().strip_prefix('#')).unwrap_or_default();
        if !OTHER_FILES.iter().any(|name| comment.contains(name)) {
            blocks.push((start, block.join("\n")));
        }
    }
    blocks
}

fn warns(verdict: &Verdict) -> bool {
    verdict.output.to_lowercase().contains("warn")
}

#[test]
fn every_shipped_file_is_valid_and_draws_no_warning() {
    let files = files("config", "yaml");
    assert!(files.len() > 1);
    for file in files {
        let verdict = validate(&file);
        assert!(verdict.code == Some(0) && !warns(&verdict), "{}\n{}", file.display(), verdict.output);
    }
}

#[test]
fn the_starting_point_needs_no_variable() {
    let text = fs::read_to_string(project().join("config/evalsieve.yaml")).unwrap();
    assert_eq!(required_variables(&text).next(), None);
}

#[test]
fn every_configuration_in_the_docs_is_valid() {
    let (mut checked, mut failures) = (0, Vec::new());
    for page in [files(".", "md"), files("docs", "md")].concat() {
        for (line, block) in configuration_blocks(&fs::read_to_string(&page).unwrap()) {
            let verdict = validate_text(&block);
            checked += 1;
            if verdict.code != Some(0) {
                failures.push(format!("{}:{line}\n{}", page.display(), verdict.output));
            }
        }
    }
    assert!(checked >= 10, "only {checked} blocks were found");
    assert!(
        failures.is_empty(),
        "{}\nStart any other YAML with a comment: one of {OTHER_FILES:?}",
        failures.join("\n")
    );
}

#[test]
fn the_documented_filters_are_those_in_the_files() {
    let page = fs::read_to_string(project().join("docs/platforms.md")).unwrap().replace('`', "");
    for platform in ["phoenix", "mlflow", "langfuse", "langsmith", "braintrust", "opik"] {
        let text = fs::read_to_string(project().join(format!("config/{platform}-all.yaml"))).unwrap();
        let filter = text.lines().find_map(|line| line.strip_prefix("#   ")).unwrap();
        assert!(page.contains(&format!("| {filter} |")), "{platform}: {filter}");
    }
}

#[test]
fn errors_exit_2_and_are_all_shown() {
    let verdict = validate_text("sampling: {sample_rate: 2, throtle: 1}\nprocessors: {}\n");
    assert_eq!(verdict.code, Some(2), "{}", verdict.output);
    for key in ["sampling.sample_rate", "sampling.throtle", "processors"] {
        assert!(verdict.output.contains(&format!("example.yaml: {key}: ")), "{key}\n{}", verdict.output);
    }
}

#[test]
fn a_warning_is_shown_and_is_no_error() {
    let verdict = validate_text("sampling: {sample_rate: {shop: 0.1}}");
    assert_eq!(verdict.code, Some(0), "{}", verdict.output);
    assert!(warns(&verdict) && verdict.output.contains("default_rate"), "{}", verdict.output);
}
