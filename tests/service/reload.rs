//! Changing the configuration of a running service.

use std::os::unix::fs::symlink;

use crate::support::*;

fn at_rate(rate: f64) -> Value {
    json!({"sampling": {"sample_rate": rate}})
}

/// Each call asks about a new record.
fn rate_in_force(sieve: &Sieve) -> Value {
    sieve.decide("shop", &sieve.decided().to_string())["sample_rate"].take()
}

#[test]
fn a_changed_file_is_taken_up_with_no_signal() {
    let sieve = Sieve::start(at_rate(0.5));
    std::fs::write(sieve.folder.path(CONFIG_FILE), config_text(at_rate(0.25))).unwrap();
    sieve.wait_for_figure("/reloads/applied", 1);
    assert_eq!(rate_in_force(&sieve), 0.25);
}

#[test]
fn sighup_reloads_even_an_unchanged_file() {
    let sieve = Sieve::start(at_rate(0.5));
    sieve.signal("HUP");
    sieve.wait_for_figure("/reloads/applied", 1);
    assert_eq!(rate_in_force(&sieve), 0.5);
}

#[test]
fn a_config_maps_swapped_link_is_a_change() {
    let folder = Folder::new(json!({}));
    let publish = |folder: &Folder, version: &str, rate| {
        folder.write(&format!("{version}/{CONFIG_FILE}"), config_text(at_rate(rate)));
        symlink(version, folder.path("..data_tmp")).unwrap();
        std::fs::rename(folder.path("..data_tmp"), folder.path("..data")).unwrap();
    };
    publish(&folder, "..first", 0.5);
    std::fs::remove_file(folder.path(CONFIG_FILE)).unwrap();
    symlink(format!("..data/{CONFIG_FILE}"), folder.path(CONFIG_FILE)).unwrap();
    let sieve = Sieve::start_in(folder, &[]);
    publish(&sieve.folder, "..second", 0.25);
    std::fs::remove_dir_all(sieve.folder.path("..first")).unwrap();
    sieve.wait_for_figure("/reloads/applied", 1);
    assert_eq!(rate_in_force(&sieve), 0.25);
}

#[test]
fn a_bad_file_is_reported_and_the_old_one_stays_in_force() {
    let sieve = Sieve::start(at_rate(0.5));
    let bad = [
        (config_text(at_rate(2.0)), "sampling.sample_rate"),
        ("sampling: [".into(), "line"),
        ("\n".into(), "is empty"),
    ];
    for (failures, (text, cause)) in (1..).zip(bad) {
        sieve.folder.write(CONFIG_FILE, text);
        wait_for(cause, || sieve.log().split("cannot reload").nth(failures).is_some_and(|rest| rest.contains(cause)));
        assert_eq!(rate_in_force(&sieve), 0.5);
    }
    assert_eq!(sieve.status()["reloads"], json!({"applied": 0, "failed": 3}));
    sieve.reload(at_rate(0.25));
    assert_eq!(rate_in_force(&sieve), 0.25);
}

#[test]
fn a_change_that_needs_a_restart_is_named_and_the_rest_applies() {
    let mut rig = Rig::start(at_rate(0.5));
    let exporters = json!({"otlp_http/audit": {"records": "all"}, "debug": {}});
    rig.change(merged(at_rate(0.0), json!({"memory_limit_mib": 64, "exporters": exporters})));
    let log = rig.log();
    let line = log.lines().find(|line| line.contains("need a restart")).unwrap();
    ["memory_limit_mib", "otlp_http/audit", "debug"].iter().for_each(|key| assert_contains(line, key));
    assert_eq!((rate_in_force(&rig), rig.figure("/memory/limit_bytes")), (json!(0.0), f64::from(512 << 20)));
    rig.send([span(1, 1)]);
    rig.stop();
    assert!(rig.audit.spans().iter().all(Span::is_decision));
}

#[test]
fn a_mended_endpoint_gets_what_was_waiting() {
    let (mut rig, mended) = (Rig::start(json!({})), Backend::start());
    rig.evaluator.set(Mode::Down);
    rig.send([span(1, 1)]);
    wait_for("an attempt", || rig.evaluator.turned_away() > 0);
    rig.change(
        json!({"exporters": {"otlp_grpc/evaluator": {"endpoint": mended.url(), "headers": {"x-api-key": "new"}}}}),
    );
    rig.stop();
    assert_eq!(mended.numbers(), [(1, 1)]);
    assert_eq!(mended.received()[0].headers["x-api-key"], "new");
}
