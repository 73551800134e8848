//! Servers that are unfit to be the ledger.

use super::*;

fn connect(ledger: Value) -> Ended {
    Folder::new(json!({"ledger": ledger})).run(&["validate", "--connect", "--config", CONFIG_FILE])
}

#[test]
#[ignore = "needs valkey-server"]
fn a_ledger_that_may_evict_keys_is_warned_of() {
    for (policy, may_evict) in [("noeviction", false), ("volatile-lru", true)] {
        let valkey = Valkey::start_with("--port", &["--maxmemory", "100mb", "--maxmemory-policy", policy]);
        let ledger = json!({"url": valkey.url()});
        assert_eq!(connect(ledger.clone()).with_code(0).stdout.contains("ledger: ok, but"), may_evict);
        let sieve = Sieve::start(json!({"ledger": ledger}));
        sieve.wait_for_log("ledger: connected");
        assert_eq!(sieve.status()["warnings"].to_string().contains("may evict keys"), may_evict);
        if may_evict {
            sieve.wait_for_log("maxmemory-policy is volatile-lru");
        }
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn validate_says_what_keeps_a_server_from_being_the_ledger() {
    let primary = Valkey::start();
    let mut locked = Valkey::start_with("--port", &["--requirepass", "HUSH"]);
    let replica = Valkey::start_with("--port", &["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    let assert_told = |ledger, remedy| {
        let shown = connect(ledger).with_code(1).stdout;
        assert!(shown.contains(remedy) && !shown.contains("HUSH"), "{shown}");
    };
    assert_told(json!({"url": locked.url()}), "check ledger.password");
    assert_told(json!({"url": locked.url(), "password": "HUSH-wrong"}), "check ledger.password");
    assert_told(json!({"url": replica.url()}), "the primary");
    locked.stop();
    assert_told(json!({"url": locked.url()}), "check the host and port");
}
