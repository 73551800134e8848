use std::time::{Duration, Instant};

use super::{page, parts, reply, source, wait_for_means};
use crate::support::*;

/// `checks/test_langfuse.py` holds these to the models of Langfuse's SDK.
const SCORES: &str = include_str!("../../data/langfuse-scores.json");

#[test]
fn its_evaluators_scores_are_read_from_every_page_after_a_rate_limit() {
    let (langfuse, mut limited_at) = (Backend::start(), None::<Instant>);
    langfuse.script(move |request| {
        let (path, parameters) = parts(request);
        assert_eq!((path, &*parameters["source"][0]), ("/base/api/public/v3/scores", "EVAL"));
        if parameters.contains_key("cursor") && limited_at.is_none() {
            limited_at = Some(Instant::now());
            return Answer::http(429, &[("retry-after", "1")], "");
        }
        if limited_at.is_some_and(|at| at.elapsed() < Duration::from_secs(1)) {
            return Answer::http(403, &[], "too soon");
        }
        let of_trace = |trace| serde_json::from_str::<Vec<Value>>(&SCORES.replace("TRACE", trace)).unwrap();
        let traces = parameters["traceId"][0].split(',').filter(|trace| trace.starts_with('0'));
        let (data, cursor) = page(traces.flat_map(of_trace).collect(), &parameters);
        reply(json!({"data": data, "meta": {"limit": 5, "cursor": cursor}}))
    });
    let source = merged(source(&langfuse), json!({"endpoint": format!("{}/base/", langfuse.url())}));
    let sieve = Sieve::start(json!({"sources": {"langfuse": source}}));
    sieve.send((1..=4).map(|trace| span(trace, 1)));
    wait_for_means(&sieve, json!([["correct", 4, 1.0], ["helpful", 4, 0.75], ["verdict", 4, 0.0]]));
    assert_eq!(["rate_limited", "failures"].map(|count| sieve.figure(&format!("/sources/0/{count}"))), [1.0, 0.0]);
}

#[test]
fn pages_that_never_end_are_a_fault() {
    let langfuse = Backend::answering(reply(json!({"data": [], "meta": {"cursor": "again"}})));
    let sieve = Sieve::start(json!({"sources": {"langfuse": source(&langfuse)}}));
    let fault = wait_for_some("a fault", || sieve.status()["sources"][0]["fault"].as_str().map(str::to_owned));
    assert_contains(&fault, "do not end");
}
