use super::{page, parts, reply, source, wait_for_means, wait_for_more_readings};
use crate::support::*;

/// The odd traces are in a project that is named as their app, and the even in one that can be reached only by its id.
fn project_of(trace: u64) -> &'static str {
    if trace.is_multiple_of(2) { "UHJvamVjdDoy" } else { "the%20shop" }
}

fn note(key: &str, id: &str, name: &str, kind: &str, result: Value) -> Value {
    json!({"id": format!("{name}-{id}"), key: id, "name": name, "annotator_kind": kind, "result": result})
}

/// Trace N has the root N0, and beneath it N1.
fn answer(request: &Received) -> Answer {
    let (path, parameters) = parts(request);
    let Some((project, route)) = path.strip_prefix("/v1/projects/").and_then(|rest| rest.split_once('/')) else {
        let projects = json!([{"id": "UHJvamVjdDox", "name": "the shop"}, {"id": "UHJvamVjdDoy", "name": "a/b"}]);
        return reply(json!({"data": projects, "next_cursor": null}));
    };
    let span_hex = |id: u64| format!("{id:016x}");
    let mut items = Vec::new();
    for trace in (1..=12).filter(|trace| project_of(*trace) == project) {
        let (id, child) = (trace_hex(trace), span_hex(trace * 10 + 1));
        let is_asked = |key: &str, id: &String| parameters[key].contains(id);
        match route {
            "spans" if is_asked("trace_id", &id) => {
                let spans = [span_hex(trace * 10), child];
                items.extend(spans.map(|span| json!({"context": {"trace_id": id, "span_id": span}})));
            }
            "trace_annotations" if is_asked("trace_ids", &id) => items.extend([
                note("trace_id", &id, "brief", "CODE", json!({"score": null, "label": "pass"})),
                note("trace_id", &id, "thumb", "HUMAN", json!({"score": 0})),
                note("trace_id", &id, "remark", "LLM", json!({"explanation": "It is long."})),
            ]),
            "span_annotations" if is_asked("span_ids", &child) => {
                items.push(note("span_id", &child, "helpful", "LLM", json!({"score": trace % 2, "label": "some"})));
            }
            _ => {}
        }
    }
    if items.is_empty() && route != "spans" {
        return Answer::http(404, &[], "None of the supplied ids exist in this project");
    }
    let (data, cursor) = page(items, &parameters);
    reply(json!({"data": data, "next_cursor": cursor}))
}

#[test]
fn annotations_are_found_on_traces_and_on_any_span_in_whatever_project() {
    let phoenix = Backend::start();
    phoenix.script(answer);
    let sieve = Sieve::start(json!({"sources": {"phoenix": source(&phoenix)}}));
    let spans = (1..=13).flat_map(|trace| [span(trace, trace * 10 + 1).under(trace * 10), span(trace, trace * 10)]);
    sieve.http().export(&request_from("the shop", spans)).ok();
    wait_for_means(&sieve, json!([["brief", 12, 1.0], ["helpful", 12, 0.5]]));
    wait_for_more_readings(&sieve);
    let figures = ["/score_reports/unweighted", "/score_reports/repeated", "/sources/0/failures"];
    assert_eq!(figures.map(|pointer| sieve.figure(pointer)), [12.0, 0.0, 0.0]);
}
