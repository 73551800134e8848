use crate::support::*;

fn explain(sieve: &Sieve, arguments: &[&str]) -> String {
    sieve.folder.run(&[&["explain", "--admin", &sieve.admin_url()], arguments].concat()).with_code(0).stdout
}

#[test]
fn why() {
    avoid_midnight();
    let rules = json!([{"name": "errors", "match": {"error": true}, "sample_rate": 1}]);
    let sampling = json!({"sample_rate": 0.1, "rules": rules, "throttle": 2, "cost_budget": 20, "cost_estimate": 0.02});
    let sieve = Sieve::start(json!({"sampling": sampling}));
    let unlucky = record_ids("shop", 0.5, false).next().unwrap();
    sieve.report_cost(json!({"usd": 19.98}));
    sieve.send([record_root(1, "shop", &unlucky), span(5, 2).under(1).of_record("shop", "a/b c?")]);
    for (trace, id) in (2..).zip(["first", "second", "third"]) {
        sieve.send([record_root(trace, "shop", id).failed()]);
        sieve.wait_for_decisions(trace);
    }

    let drew = |id| format!("drew {:.2}", hash("shop", id));
    let answers = [
        (&*unlucky, format!("not sampled: {}, rate 0.10 (rule default)\napp shop, decided at 20", drew(&unlucky))),
        ("first", format!("evaluated: {}, rate 1.00 (rule errors)", drew("first"))),
        ("second", "over budget: $19.98 spent and $0.02 reserved of $20, and it needed $0.02".into()),
        ("third", "throttled: the last minute had used the throttle of 2".into()),
        ("a/b c?", "still open: 1 span, no root yet".into()),
        (&trace_hex(1), "not a record: the trace's spans state their own record ids".into()),
    ];
    for (id, start) in answers {
        let answer = explain(&sieve, &[id]);
        assert!(answer.starts_with(&start), "{id}: {answer}");
    }
    let about: Value = serde_json::from_str(&explain(&sieve, &["second", "--json"])).unwrap();
    let figures = ["h", "eval_decision_reason", "spent_usd", "limit_usd"].map(|key| &about[key]);
    assert_eq!(json!(figures), json!([hash("shop", "second"), "over_budget", 19.98, 20.0]));
}

#[test]
fn an_unknown_record_still_has_its_draw() {
    let sieve = Sieve::start(json!({}));
    let answer = explain(&sieve, &["gone", "--app", "shop & co"]);
    assert_contains(&answer, "never arrived, or has been forgotten");
    assert_contains(&answer, &format!("draws {:.2}", hash("shop & co", "gone")));
    let reply = sieve.admin().get(&format!("/v1/decisions/{}", trace_hex(0xabc).to_uppercase()));
    assert_eq!((reply.status, &reply.json()["h"]), (404, &json!(hash("", &trace_hex(0xabc)))));
}

#[test]
fn a_wrong_address_is_named() {
    let (sieve, down) = (Sieve::start(json!({})), Backend::in_mode(Mode::Down));
    let ask = |admin: &str| sieve.folder.run(&["explain", "x", "--admin", admin]).with_code(1).stderr;
    assert_contains(&ask(&down.url()), &format!("cannot reach {}", down.url()));
    assert_contains(&ask(&sieve.http().address.to_string()), "not as evalsieve's admin port does");
}
