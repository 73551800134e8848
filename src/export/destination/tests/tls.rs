use std::fs;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::{retryable_cause, send, sender, settings};
use crate::config::{ClientTls, Otlp, ServerTls};
use crate::export::destination::{Accepted, SendError};
use crate::fake_backend::Backend;
use crate::tls::{client_config, server_config};

/// An authority, with certificates for a server named `backend.test` and for a client.
struct Pki(TempDir);

impl Pki {
    fn new(name: &str) -> Self {
        let pki = Self(TempDir::new().unwrap());
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        // As a Windows editor would save it.
        fs::write(pki.path("ca.pem"), format!("\u{FEFF}{}", authority.pem().replace('\n', "\r\n"))).unwrap();
        for name in ["backend", "client"] {
            let key = KeyPair::generate().unwrap();
            let certificate = CertificateParams::new([format!("{name}.test")]).unwrap().signed_by(&key, &authority);
            fs::write(pki.path(&format!("{name}.pem")), certificate.unwrap().pem()).unwrap();
            fs::write(pki.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
        }
        pki
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn server(&self, mutual: bool) -> ServerTls {
        let client_ca_file = mutual.then(|| self.path("ca.pem"));
        ServerTls { cert_file: self.path("backend.pem"), key_file: self.path("backend.key"), client_ca_file }
    }

    fn client(&self) -> ClientTls {
        ClientTls {
            ca_file: Some(self.path("ca.pem")),
            identity: Some((self.path("client.pem"), self.path("client.key"))),
            server_name_override: Some("backend.test".into()),
        }
    }
}

async fn attempt(server: Option<ServerTls>, tls: ClientTls, is_grpc: bool) -> Result<Accepted, SendError> {
    let backend = Backend::with_tls(server.map(|tls| server_config(&tls).unwrap()));
    let outcome = send(&sender(Otlp { tls, ..settings(&format!("https://{}", backend.address), is_grpc) }), "a").await;
    assert_eq!(backend.received().len(), usize::from(outcome.is_ok()));
    outcome
}

#[tokio::test]
async fn tls_and_mutual_tls_deliver() {
    let pki = Pki::new("ours");
    for is_grpc in [false, true] {
        let anonymous = ClientTls { identity: None, ..pki.client() };
        assert_eq!(attempt(Some(pki.server(false)), anonymous, is_grpc).await, Ok(Accepted::default()));
        assert_eq!(attempt(Some(pki.server(true)), pki.client(), is_grpc).await, Ok(Accepted::default()));
    }
}

#[tokio::test]
async fn mutual_tls_keeps_out_other_clients() {
    let (pki, other) = (Pki::new("ours"), Pki::new("other"));
    for is_grpc in [false, true] {
        for identity in [None, other.client().identity] {
            let cause =
                retryable_cause(attempt(Some(pki.server(true)), ClientTls { identity, ..pki.client() }, is_grpc).await);
            // The server's alert races with its hanging up.
            assert!(cause.contains("tls.cert_file") || cause.contains("TLS settings"), "{cause}");
        }
    }
}

#[tokio::test]
async fn a_failed_handshake_says_what_to_change() {
    let (pki, other) = (Pki::new("ours"), Pki::new("other"));
    for is_grpc in [false, true] {
        let cases = [
            (Some(pki.server(false)), other.client(), "tls.ca_file"),
            (Some(pki.server(false)), ClientTls { server_name_override: None, ..pki.client() }, "server_name_override"),
            (None, pki.client(), if is_grpc { "`tls.insecure: true`" } else { "http://" }),
        ];
        for (server, client, hint) in cases {
            let cause = retryable_cause(attempt(server, client, is_grpc).await);
            assert!(cause.contains(hint), "{cause}");
        }

        let backend = Backend::with_tls(Some(server_config(&pki.server(false)).unwrap()));
        let cause = retryable_cause(send(&sender(settings(&backend.url(), is_grpc)), "a").await);
        assert!(cause.contains("TLS settings"), "{cause}");
    }
}

#[tokio::test]
async fn files_that_are_replaced_are_read_again() {
    let (ours, theirs) = (Pki::new("ours"), Pki::new("theirs"));
    let backend = Backend::with_tls(Some(server_config(&theirs.server(true)).unwrap()));
    let sender = sender(Otlp { tls: ours.client(), ..settings(&format!("https://{}", backend.address), true) });
    assert!(retryable_cause(send(&sender, "a").await).contains("tls.ca_file"));
    for name in ["ca.pem", "client.pem", "client.key"] {
        fs::copy(theirs.path(name), ours.path(name)).unwrap();
    }
    for _ in 0..100 {
        if send(&sender, "a").await.is_ok() {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    panic!("the new files were never used");
}

#[test]
fn a_bad_file_is_named() {
    let pki = Pki::new("ours");
    fs::write(pki.path("junk.pem"), "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n").unwrap();
    let good = pki.server(true);
    let cases = [
        (ServerTls { cert_file: pki.path("gone.pem"), ..good.clone() }, "gone.pem: No such file"),
        (ServerTls { cert_file: pki.path("client.key"), ..good.clone() }, "client.key holds no certificate"),
        (ServerTls { key_file: pki.path("client.pem"), ..good.clone() }, "client.pem holds no unencrypted private key"),
        (ServerTls { key_file: pki.path("client.key"), ..good.clone() }, "client.key cannot be used with"),
        (ServerTls { client_ca_file: Some(pki.path("junk.pem")), ..good }, "junk.pem holds a certificate that cannot"),
    ];
    for (tls, expected) in cases {
        let error = server_config(&tls).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let error = client_config(&ClientTls { ca_file: Some(pki.path("gone.pem")), ..pki.client() }).unwrap_err();
    assert!(error.to_string().contains("gone.pem"), "{error}");
}
