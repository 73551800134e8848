//! Which exporter gets which spans, and what evalsieve adds to them.

use crate::support::*;

fn chosen_and_skipped() -> [u64; 2] {
    [true, false].map(|sampled| trace_numbers(0.5, sampled).next().unwrap())
}

fn keys(span: &Span) -> Vec<&str> {
    span.attributes.iter().map(|pair| &*pair.key).collect()
}

#[test]
fn each_pair_of_switches_gives_what_it_says() {
    let [chosen, skipped] = chosen_and_skipped();
    let choices = [("all", vec![chosen, skipped]), ("chosen", vec![chosen]), ("none", vec![])];
    let pairs = choices.iter().flat_map(|records| choices.iter().map(move |decisions| (records, decisions)));
    let cases = Vec::from_iter(pairs.take(8).map(|(records, decisions)| (records, decisions, Backend::start())));
    let exporters = cases.iter().map(|((records, _), (decisions, _), backend)| {
        (
            format!("otlp_http/{records}-{decisions}"),
            backend.exporter(json!({"records": records, "decisions": decisions})),
        )
    });
    let mut sieve = Sieve::start(json!({"sampling": {"sample_rate": 0.5}, "exporters": Value::from_iter(exporters)}));
    sieve.send([chosen, skipped].into_iter().flat_map(|trace| [span(trace, 1), span(trace, 2).under(1)]));
    sieve.stop();
    for (records, decisions, backend) in &cases {
        let spans = backend.spans();
        for trace in [chosen, skipped] {
            let count = |is_decision| {
                spans.iter().filter(|it| (it.numbers().0, it.is_decision()) == (trace, is_decision)).count()
            };
            let expected = (2 * usize::from(records.1.contains(&trace)), usize::from(decisions.1.contains(&trace)));
            assert_eq!((count(false), count(true)), expected, "records: {}, decisions: {}", records.0, decisions.0);
        }
    }
}

#[test]
fn the_stamp_replaces_an_earlier_one() {
    let mut rig = Rig::start(json!({}));
    let stamped = span(1, 1).with(REASON, "throttled").with("mine", 1).with(SAMPLED, false).with(SAMPLE_RATE, 0.1);
    rig.send([stamped.with("evalsieve.rule", "old").with("evalsieve.detail", "paced").with(CLOSED_BY, "idle")]);
    let root = &rig.evaluator.wait_for_spans(1)[0];
    assert_eq!(keys(root), ["mine", SAMPLE_RATE, REASON, SAMPLED, CLOSED_BY, WEIGHT]);
    let stamp = [SAMPLE_RATE, REASON, SAMPLED, CLOSED_BY].map(|key| root.get(key));
    assert_eq!(json!(stamp), json!([1.0, "evaluated", true, "root"]));
    rig.stop();
}

#[test]
fn every_span_can_be_stamped_and_under_a_second_prefix() {
    let [chosen, skipped] = chosen_and_skipped();
    let store = json!({"stamp_spans": "all", "stamp_prefix": "opik.metadata."});
    let mut rig = Rig::start(json!({"sampling": {"sample_rate": 0.5}, "exporters": {"otlp_http/store": store}}));
    rig.send([chosen, skipped].map(|trace| span(trace, 2).under(1).with("opik.metadata.sampled", "stale")));
    rig.send([chosen, skipped].map(|trace| span(trace, 1)));
    rig.wait_for_decisions(2);
    rig.send([chosen, skipped].map(|trace| span(trace, 3).under(1)));
    rig.stop();
    assert_eq!(rig.store.spans().len(), 6);
    for span in rig.store.spans() {
        assert_eq!(span.get(SAMPLED), span.numbers().0 == chosen);
        assert_eq!(span.get("opik.metadata.record_id"), span.record_id());
        assert_eq!(span.get("opik.metadata.weight"), json!((span.numbers().0 == chosen).then_some(2.0)));
        for (key, short) in [(SAMPLED, "sampled"), (REASON, "eval_decision_reason"), (SAMPLE_RATE, "sample_rate")] {
            assert_eq!(span.get(&format!("opik.metadata.{short}")), span.get(key));
        }
    }
    let stamped = Vec::from_iter(rig.evaluator.spans().into_iter().filter(|span| !span.get(REASON).is_null()));
    assert_eq!(Vec::from_iter(stamped.iter().map(keys)), [[SAMPLE_RATE, REASON, SAMPLED, CLOSED_BY, WEIGHT]]);
}

#[test]
fn the_decision_span_is_a_child_of_the_root_under_its_resource() {
    let root = record_root(7, "shop", "r1").during(0, 2500).padded(10);
    let root = root.with("ai.observability.app_version", "v2").with("ai.observability.app_id", "app-hash");
    let mut of_root = request_from("front", [root.clone()]);
    of_root.resource_spans[0].resource.as_mut().unwrap().attributes.push(key_value("project", "blue"));
    let decide = || {
        let rules = json!([{"name": "all", "match": {}, "sample_rate": 1}]);
        let mut rig = Rig::start(json!({"sampling": {"rules": rules}}));
        rig.http().export(&request_from("back", [span(7, 2).under(1).of_record("shop", "r1").llm()])).ok();
        rig.http().export(&of_root).ok();
        rig.wait_for_decisions(1);
        rig.stop();
        rig.audit.requests()
    };
    let requests = decide();
    assert_eq!(requests[0].resource_spans[0].resource, of_root.resource_spans[0].resource);
    let [decision] = &Vec::from_iter(requests.iter().flat_map(spans_of))[..] else { panic!("{requests:?}") };
    assert_eq!(
        (&*decision.name, &decision.trace_id, &decision.parent_span_id),
        ("eval_decision", &root.trace_id, &root.span_id)
    );
    assert_eq!([decision.start_time_unix_nano, decision.end_time_unix_nano], [root.end_time_unix_nano; 2]);
    let expected = json!({
        SPAN_TYPE: "eval_decision", RECORD_ID: "r1", APP_NAME: "shop",
        "ai.observability.app_version": "v2", "ai.observability.app_id": "app-hash",
        SAMPLE_RATE: 1.0, REASON: "evaluated", SAMPLED: true, CLOSED_BY: "root", "evalsieve.rule": "all", WEIGHT: 1.0,
    });
    assert_eq!(Value::from_iter(keys(decision).into_iter().map(|key| (key, decision.get(key)))), expected);
    assert_eq!(decide(), requests, "another process writes the same span, id and all");
}

#[test]
fn an_app_missing_from_the_map_is_evaluated_with_no_decision_span_beside_it() {
    let mut rig = Rig::start(json!({
        "sampling": {"sample_rate": {"shop": 0}, "throttle": 1},
        "exporters": {"otlp_grpc/evaluator": {"decisions": "all"}},
    }));
    assert_contains(&rig.log(), "default_rate");
    rig.send([record_root(1, "new", "a"), record_root(2, "new", "b"), record_root(3, "shop", "c")]);
    rig.stop();
    let (decisions, roots): (Vec<_>, Vec<_>) = rig.evaluator.spans().into_iter().partition(Span::is_decision);
    assert_eq!(Vec::from_iter(decisions.iter().map(Span::record_id)), ["c"]);
    assert_eq!(roots.len(), 2);
    for root in roots {
        assert_eq!(
            json!([root.get(REASON), root.get(SAMPLED), root.get(SAMPLE_RATE)]),
            json!(["not_configured", true, 1.0])
        );
    }
    let reasons = Vec::from_iter(rig.audit.decisions().values().map(|decision| decision.get(REASON)));
    assert_eq!(reasons, ["not_configured", "not_configured", "not_sampled"]);
}

#[test]
fn an_exporter_with_apps_gets_only_theirs() {
    let exporters = json!({
        "otlp_grpc/evaluator": {"apps": ["shop"]},
        "otlp_http/store": {"apps": ["search", "shop"]},
        "otlp_http/audit": {"apps": "search"},
    });
    let mut rig = Rig::start(json!({"exporters": exporters}));
    for (trace, app) in (1..).zip(["shop", "search", "billing"]) {
        rig.http().export(&request_from("worker", [span(trace, 2).under(1)])).ok();
        rig.http().export(&request_from(app, [span(trace, 1)])).ok();
    }
    rig.stop();
    assert_eq!(rig.evaluator.numbers(), [(1, 1), (1, 2)]);
    assert_eq!(rig.store.numbers(), [(1, 1), (1, 2), (2, 1), (2, 2)]);
    assert_eq!(Vec::from_iter(rig.audit.decisions().into_keys()), [trace_hex(2)]);
}

#[test]
fn a_record_leaves_in_one_request_with_its_root_last() {
    let evaluator = json!({"decisions": "all", "max_request_size": 20_000});
    let mut rig = Rig::start(holding(json!({"exporters": {"otlp_grpc/evaluator": evaluator}})));
    for (service, id) in [("front", 1), ("back", 2), ("front", 3)] {
        let spans = (1..=30).map(|trace| if id == 1 { span(trace, 1) } else { span(trace, id).under(1).padded(2000) });
        rig.http().export(&request_from(service, spans)).ok();
    }
    rig.stop();
    assert_eq!(rig.evaluator.spans().len(), 120);
    for received in rig.evaluator.received() {
        assert!(received.body.len() <= 20_000);
        let numbers = Vec::from_iter(spans_of(&received.traces()).map(Span::numbers));
        for (trace, _) in &numbers {
            let ids = Vec::from_iter(numbers.iter().filter(|it| it.0 == *trace).map(|it| it.1));
            assert_eq!((ids.len(), ids.last()), (4, Some(&1)));
        }
    }
}

#[test]
fn a_store_need_not_wait_for_spans_that_get_no_stamp() {
    let rig = Rig::start(holding(json!({})));
    rig.send([span(1, 1), span(1, 2).under(1), span(1, 3).under_remote(2)]);
    rig.store.wait_for_spans(1);
    assert_eq!((rig.store.numbers(), rig.decided()), (vec![(1, 2)], 0));
}

#[test]
fn a_root_that_comes_late_is_stamped_and_not_decided_again() {
    let mut rig = Rig::start(json!({"records": {"idle": "50ms"}, "sampling": {"throttle": 1}}));
    rig.send([span(1, 2).under(1)]);
    rig.wait_for_decisions(1);
    rig.send([span(1, 1)]);
    rig.send([span(1, 1)]);
    rig.stop();
    assert_eq!((rig.evaluator.numbers(), rig.audit.decisions().len()), (vec![(1, 1), (1, 2)], 1));
    for span in rig.evaluator.spans() {
        assert_eq!([span.get(REASON), span.get(CLOSED_BY)], ["evaluated", "idle"]);
    }
}

#[test]
fn repeats_count_once_while_open_and_a_decided_root_is_not_judged_again() {
    let mut rig = Rig::start(holding(json!({})));
    let spans = [span(1, 2).under(1).of_record("shop", "r1"), record_root(1, "shop", "r1")];
    rig.send(spans.iter().chain(&spans).cloned());
    rig.send(spans.clone());
    rig.settle();
    rig.send([spans[1].clone()]);
    rig.stop();
    assert_eq!([rig.evaluator.numbers(), rig.store.numbers()], [[(1, 1), (1, 2)]; 2]);
    assert_eq!(rig.audit.decisions().len(), 1);
}

#[test]
fn a_record_that_never_rests_is_closed_at_max_age() {
    let rig = Rig::start(holding(json!({"records": {"max_age": "100ms"}})));
    rig.send([span(1, 2).under(1).during(0, 10), span(1, 3).under(1).during(0, 500)]);
    let decision = &rig.audit.wait_for_spans(1)[0];
    assert_eq!(decision.get(CLOSED_BY), "max_age");
    assert_eq!(decision.parent_span_id, span(1, 3).span_id, "the longest span stands in for the root");
}

#[test]
fn context_spans_go_wherever_a_record_of_their_trace_goes() {
    let (mut chosen, mut skipped) = (record_ids("shop", 0.5, true), record_ids("shop", 0.5, false));
    let mut rig = Rig::start(holding(json!({"sampling": {"sample_rate": 0.5}})));
    let root = |trace, id, record: Option<String>| {
        span(trace, id).under(1).of_record("shop", &record.unwrap()).with(SPAN_TYPE, "record_root")
    };
    let [mixed, dull] = [0, 1].map(|place| trace_numbers(0.5, true).nth(place).unwrap());
    // Before the records come, these look like records of their own.
    rig.send([span(mixed, 2).under(1), span(dull, 2).under(1)]);
    rig.send([root(mixed, 3, skipped.next()), root(mixed, 4, chosen.next()), root(mixed, 5, chosen.next())]);
    rig.send([root(dull, 3, skipped.next())]);
    rig.settle();
    rig.send([span(mixed, 1), span(dull, 1)]);
    rig.stop();
    assert_eq!(rig.evaluator.numbers(), [1, 2, 4, 5].map(|id| (mixed, id)));
    assert_eq!((rig.store.spans().len(), rig.audit.decisions().len()), (8, 4));
    assert!(rig.store.spans().iter().all(|span| span.get(REASON).is_null() == (span.numbers().1 < 3)));
}

#[test]
fn a_judge_is_never_judged() {
    let mut rig = Rig::start(holding(json!({})));
    let own_call = span(2, 2).under(1).llm().of_record("shop", "r1").with("ai.observability.eval.eval_root_id", "e");
    rig.send([record_root(1, "shop", "r1"), own_call, span(2, 3).under(2), span(3, 2).under(1).llm()]);
    rig.send([eval_root(2, "r1", 0.01), span(3, 1).with("openinference.span.kind", "EVALUATOR")]);
    rig.send([span(3, 3).under(2).llm()]);
    // An evaluator inside an app's own trace leaves the rest a record.
    rig.send([span(4, 2).under(1).with("openinference.span.kind", "EVALUATOR"), span(4, 1)]);
    rig.stop();
    assert_eq!(rig.evaluator.numbers(), [(1, 1), (4, 1)]);
    assert_eq!((rig.store.spans().len(), rig.audit.decisions().len()), (9, 2));
}

#[test]
fn a_trace_outside_the_match_reaches_only_the_store() {
    let mut rig = Rig::start(json!({"records": {"match": {"llm": true}}}));
    rig.send([span(1, 1), span(1, 2).under(1), span(2, 1).llm()]);
    rig.stop();
    assert_eq!((rig.evaluator.numbers(), rig.audit.decisions().len()), (vec![(2, 1)], 1));
    assert_eq!(rig.store.spans().len(), 3);
    assert!(rig.store.spans().contains(&span(1, 1)));
}

#[test]
fn each_key_of_a_match_picks_its_records() {
    let cases = [
        ("app", json!({"app": ["billing"]}), span(1, 1).with(APP_NAME, "billing")),
        ("error", json!({"error": true}), span(2, 1).failed()),
        ("slow", json!({"min_duration": "10s"}), span(3, 1).during(0, 10_000)),
        ("listed", json!({"attributes": {"mood": ["bad", "unsafe"]}}), span(4, 1).with("mood", "unsafe")),
        ("regex", json!({"attributes": {"model": {"regex": "pt-[45]"}}}), span(5, 1).with("model", "gpt-4o")),
        ("range", json!({"attributes": {"stars": {"gte": 1, "lte": 2}}}), span(6, 1).with("stars", 2)),
        ("not", json!({"not": {"attributes": {"plan": "free"}}}), span(7, 1).with("plan", "paid")),
    ];
    let rules = cases.iter().map(|(name, matching, _)| json!({"name": name, "match": matching, "sample_rate": 1}));
    let mut rig = Rig::start(json!({"sampling": {"sample_rate": 0, "rules": Value::from_iter(rules)}}));
    rig.send(cases.iter().map(|(.., span)| span.clone()));
    let near_miss = span(8, 1).during(0, 9_999).with("mood", "badly").with("model", "gpt-3").with("stars", 2.5);
    rig.send([near_miss.with("plan", "free")]);
    rig.stop();
    let rules = Value::from_iter(rig.audit.decisions().values().map(|decision| decision.get("evalsieve.rule")));
    assert_eq!(rules, json!(["app", "error", "slow", "listed", "regex", "range", "not", null]));
    assert_eq!(rig.evaluator.spans().len(), 7);
}

#[test]
fn with_no_exporter_a_line_is_printed_for_each_decision() {
    let mut sieve = Sieve::start(holding(json!({})));
    sieve.send([record_root(1, "my\napp", "r1").padded(10)]);
    sieve.stop();
    assert_eq!(
        sieve.stdout(),
        "decision record=r1 app=\"my\\napp\" reason=evaluated sample_rate=1 closed_by=shutdown\n"
    );
}

#[test]
fn when_open_records_fill_the_memory_the_largest_apps_oldest_close_first() {
    let exporters = json!({"otlp_grpc/evaluator": {"compression": "none"}, "otlp_http/store": {"compression": "none"}});
    let mut rig = Rig::start(holding(json!({"memory_limit_mib": 16, "exporters": exporters})));
    rig.http().export(&request_from("quiet", [span(1, 1)])).ok();
    for trace in 2..=100 {
        wait_for("room", || rig.http().export(&request_from("noisy", [span(trace, 1).padded(64 << 10)])).is_ok());
    }
    rig.stop();
    let decisions = rig.audit.decisions();
    assert_eq!(
        [1, 2, 100].map(|trace| decisions[&trace_hex(trace)].get(CLOSED_BY)),
        ["shutdown", "memory", "shutdown"]
    );
    assert_eq!(rig.evaluator.spans().len(), 100);
}
