//! What gathering facts for rules costs.

use serde_json::{Value, json};

use super::{Supply, in_turn};
use crate::case::{Case, SAMPLE_RATE, Workload};
use crate::failure::Result;
use crate::options::Options;
use crate::report::{Referee, Spread, Target, print_table};

pub async fn run(options: &Options, referee: &mut Referee) -> Result<()> {
    let none = options.evalsieve().plain();
    let ten = options.evalsieve().with(json!({"sampling": {"rules": ten_rules()}}));
    let mut rows = Vec::new();
    let mut supply = Supply::default();
    let cases = options.cases(&[Case::plain(Workload::Llm), Case::plain(Workload::Small)]);
    // Those workloads have a rule of their own, so there is no run without one.
    for case in cases.into_iter().filter(|case| !case.workload.keeps_errors()) {
        let load = supply.fixed(options, case)?;
        let runs =
            in_turn(options, referee, options.runs, [("no rules", &none, &load), ("ten rules", &ten, &load)]).await;
        let rate = Spread::rate(&runs[0]);
        let [none, ten] = runs.map(|runs| Spread::cpu(&runs));
        let ratio = Target::AtMost(1.25).judge(ten.over(&none));
        rows.push([case.to_string(), rate, none.cell(), ten.cell(), ratio]);
    }
    print_table("Rules", ["case", "at spans/s", "CPU ns/span, no rules", "CPU ns/span, ten rules", "ratio"], &rows);
    Ok(())
}

/// Every kind of match, on keys that the spans have and on keys that they lack. Only the last two rules ever hold,
/// so all are tried, and all give the base rate, so the same payload is held as with none.
fn ten_rules() -> Vec<Value> {
    let matches = [
        ("errors", json!({"error": true})),
        ("slow", json!({"min_duration": "10s"})),
        ("long", json!({"min_tokens": 10_000_000})),
        ("other-apps", json!({"app": ["checkout", "search"], "llm": true})),
        ("flagged", json!({"attributes": {"user.feedback": ["bad", "unsafe"]}})),
        ("new-model", json!({"attributes": {"gen_ai.request.model": {"regex": "^(o[134]|gpt-5).*preview"}}})),
        ("upstream-failed", json!({"attributes": {"http.response.status_code": {"gte": 500}}})),
        ("staging", json!({"attributes": {"deployment.environment.name": "staging"}})),
        ("wordy", json!({"attributes": {"gen_ai.usage.output_tokens": {"gte": 195}}})),
        ("no-model", json!({"not": {"llm": true}})),
    ];
    matches.into_iter().map(|(name, when)| json!({"name": name, "match": when, "sample_rate": SAMPLE_RATE})).collect()
}
