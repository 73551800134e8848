//! What the built-in patterns of `redact` cost, and whether that grows faster than the text.

use std::fs;
use std::process::Command;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use serde_json::{Value, json};

use super::{Supply, in_turn};
use crate::case::{Case, Workload, spelling};
use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::process::{children_cpu, scratch};
use crate::report::{Referee, Spread, Target, number, print_table};

const ALL_TEXT: usize = 32 << 20;
const STRING_SIZES: [usize; 2] = [32 << 10, 8 << 20];
/// Text that makes a pattern look ahead as often as it can, and text with a match in every few bytes.
const HARD_TEXTS: [(&str, &str); 4] = [
    ("near addresses", "a.b@c-d_"),
    ("near numbers", "4112 +1 01-"),
    ("matches", "jane@example.com, 415-555-0132, "),
    ("JSON with escapes", r#""a\n\u0040b\\n",0.4111111111111111,"#),
];

fn built_in() -> Value {
    json!({"values": ["email", "card", "phone"]})
}

pub async fn run(options: &Options, referee: &mut Referee) -> Result<()> {
    let (mut rows, mut supply) = (Vec::new(), Supply::default());
    for case in options.cases(&[Workload::Llm, Workload::Small, Workload::Agent].map(Case::plain)) {
        let exporter = format!("otlp_{}", spelling(&case.protocol));
        let without = options.evalsieve().plain();
        let with = options.evalsieve().with(json!({"exporters": {exporter: {"redact": built_in()}}}));
        let load = supply.fixed(options, case)?;
        let runs =
            in_turn(options, referee, options.runs, [("plain", &without, &load), ("redacting", &with, &load)]).await;
        let rate = Spread::rate(&runs[0]);
        let [without, with] = runs.map(|runs| Spread::cpu(&runs));
        let ratio = Target::AtMost(1.25).judge(with.over(&without));
        rows.push([case.to_string(), rate, without.cell(), with.cell(), ratio]);
    }
    print_table("Redaction", ["case", "at spans/s", "CPU ns/span, plain", "CPU ns/span, redacting", "ratio"], &rows);

    let mut rows = Vec::new();
    for (name, unit) in HARD_TEXTS {
        let [short, long] = STRING_SIZES.map(|size| nanoseconds_a_byte(options, unit, size));
        let (short, long) = (short?, long?);
        rows.push([name.into(), number(short), number(long), Target::AtMost(2.0).judge(Some(long / short))]);
    }
    print_table("Redaction, by length", ["text", "CPU ns/byte in 32 KiB strings", "in 8 MiB strings", "ratio"], &rows);
    Ok(())
}

/// All the CPU of a `backfill` of the same amount of text, in strings of this size.
fn nanoseconds_a_byte(options: &Options, unit: &str, size: usize) -> Result<f64> {
    let (config, traffic, log) = (scratch("redaction.yaml")?, scratch("redaction")?, scratch("redaction.log")?);
    fs::write(&config, json!({"exporters": {"debug": {"records": "chosen", "redact": built_in()}}}).to_string())?;
    fs::create_dir_all(&traffic)?;
    let name = format!("[{}0]", unit.repeat(size / unit.len()));
    for place in 1..=ALL_TEXT / size {
        let (trace_id, span_id) = ((place as u128).to_be_bytes().into(), vec![1; 8]);
        let span = Span { trace_id, span_id, name: name.clone(), end_time_unix_nano: 1, ..Span::default() };
        let scope_spans = vec![ScopeSpans { spans: vec![span], ..Default::default() }];
        let request =
            ExportTraceServiceRequest { resource_spans: vec![ResourceSpans { scope_spans, ..Default::default() }] };
        fs::write(traffic.join(format!("{place}.pb")), request.encode_to_vec())?;
    }
    let before = children_cpu()?;
    let output =
        Command::new(options.evalsieve().program).args(["backfill", "--config"]).args([&config, &traffic]).output()?;
    fs::remove_dir_all(&traffic)?;
    if !output.status.success() {
        fs::write(&log, output.stderr)?;
        return Err(Failure::Process { what: format!("ended with {}", output.status), log });
    }
    Ok((children_cpu()? - before).as_nanos() as f64 / ALL_TEXT as f64)
}
