//! Passwords and TLS on the way to the ledger.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::*;

/// It has characters that a URL would need escaped.
const PASSWORD: &str = "s3cr3t/p@ss:#%";

#[track_caller]
fn assert_decides(ledger: Value, is_admitted: bool) {
    let sieve = Sieve::start(json!({"ledger": ledger}));
    if is_admitted {
        assert_eq!(sieve.decide("shop", "record")["eval_decision_reason"], "evaluated");
    } else {
        sieve.wait_for_log("records that need the ledger wait");
        assert_eq!(sieve.status()["ledger"]["up"], false);
    }
    let shown = [sieve.log(), sieve.stdout(), sieve.status().to_string(), sieve.admin().get("/metrics").text()];
    assert!(!shown.concat().contains("s3cr3t"), "{shown:?}");
}

#[test]
#[ignore = "needs valkey-server"]
fn a_password_is_used_and_never_shown() {
    let valkey = Valkey::start_with("--port", &["--requirepass", PASSWORD]);
    let in_url = |password| json!({"url": format!("redis://:{password}@127.0.0.1:{}", valkey.port)});
    assert_decides(json!({"url": valkey.url(), "password": PASSWORD}), true);
    assert_decides(in_url("s3cr3t%2Fp%40ss%3A%23%25"), true);
    assert_decides(in_url("s3cr3t-but-wrong"), false);
    assert_decides(json!({"url": valkey.url()}), false);
}

/// The rights are those that docs/fleet.md lists.
#[test]
#[ignore = "needs valkey-server"]
fn a_user_with_only_the_documented_rights_is_enough() {
    let line = include_str!("../../../docs/fleet.md").lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    let valkey = Valkey::start();
    valkey.run::<()>(&Vec::from_iter(line.replace("PASSWORD", PASSWORD).split(' ')));
    let ledger = json!({"url": format!("redis://evalsieve@127.0.0.1:{}", valkey.port), "password": PASSWORD});
    let sampling = json!({"sample_by": "conversation", "throttle": 5, "cost_budget": 1});
    let mut sieve = Sieve::start(json!({"ledger": ledger, "sampling": sampling}));
    sieve.send([record_root(1, "shop", "turn").with("session.id", "chat")]);
    sieve.wait_for_figure("/decisions/evaluated", 1);
    sieve.stop();
    assert!(!sieve.log().contains("WARN ledger"), "{}", sieve.log());
}

#[test]
#[ignore = "needs valkey-server"]
fn mutual_tls_works_and_an_unknown_server_is_not_trusted() {
    let files = Folder::new(json!({}));
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    let saved = |name, pem: String| {
        files.write(name, pem);
        files.path(name).to_str().unwrap().to_owned()
    };
    let (ca, cert, key) =
        (saved("ca", authority.pem()), saved("cert", certificate.pem()), saved("key", key.serialize_pem()));
    let arguments =
        ["--tls-ca-cert-file", &ca, "--tls-cert-file", &cert, "--tls-key-file", &key, "--requirepass", PASSWORD];
    let valkey = Valkey::start_with("--tls-port", &arguments);

    let ledger = |tls| json!({"url": format!("rediss://127.0.0.1:{}", valkey.port), "password": PASSWORD, "tls": tls});
    assert_decides(ledger(json!({"ca_file": ca, "cert_file": cert, "key_file": key})), true);
    assert_decides(ledger(json!({"ca_file": ca})), false);
    assert_decides(ledger(json!({"cert_file": cert, "key_file": key})), false);
}
