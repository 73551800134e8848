//! Bearer tokens and TLS.

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, RootCertStore};
use tonic::Code;

use crate::support::*;

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self) -> (Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &self.0).unwrap(), key)
    }

    fn write_files(&self, folder: &Folder) {
        let (certificate, key) = self.issue();
        folder.write("ca.pem", self.0.pem());
        folder.write("cert.pem", certificate.pem());
        folder.write("key.pem", key.serialize_pem());
    }

    /// Trusts this authority, and shows a certificate from `vouching`.
    #[expect(deprecated, reason = "the service is built on ring")]
    fn client(&self, vouching: Option<&Authority>) -> ClientConfig {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let Some((certificate, key)) = vouching.map(Authority::issue) else { return builder.with_no_client_auth() };
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        builder.with_client_auth_cert(vec![certificate.der().clone()], key).unwrap()
    }

    fn serve(&self, client_ca_file: Option<&str>) -> Sieve {
        let tls = json!({"tls": {"cert_file": "cert.pem", "key_file": "key.pem", "client_ca_file": client_ca_file}});
        let folder = Folder::new(json!({"receivers": {"otlp": {"protocols": {"grpc": tls, "http": tls}}}}));
        self.write_files(&folder);
        Sieve::start_in(folder, &[])
    }
}

/// Whether a span is taken over HTTP, and over gRPC.
fn is_taken(sieve: &Sieve, dress: impl Fn(Client) -> Client) -> [bool; 2] {
    let spans = request([span(1, 1)]);
    [dress(sieve.http()).export(&spans).is_ok(), dress(sieve.grpc()).export_grpc(&spans).is_ok()]
}

#[test]
fn a_tls_receiver_takes_no_plain_text_and_renews_its_certificate_at_sighup() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let sieve = old.serve(None);
    assert_eq!(is_taken(&sieve, |client| client), [false; 2]);
    sieve.wait_for_log("a TLS handshake failed");
    assert_eq!(is_taken(&sieve, |client| client.tls(old.client(None))), [true; 2]);
    new.write_files(&sieve.folder);
    sieve.signal("HUP");
    sieve.wait_for_log("reloaded");
    assert_eq!(is_taken(&sieve, |client| client.tls(new.client(None))), [true; 2]);
    assert_eq!(sieve.figure("/spans/accepted"), 4.0);

    sieve.folder.write("key.pem", "half written");
    wait_for("the bad file to be noticed", || {
        assert_eq!(is_taken(&sieve, |client| client.tls(new.client(None))), [true; 2]);
        sieve.log().contains("the earlier ones stay in use")
    });
    old.write_files(&sieve.folder);
    wait_for("the files to be read with no signal", || {
        is_taken(&sieve, |client| client.tls(old.client(None))) == [true; 2]
    });
}

#[test]
fn mutual_tls_takes_only_clients_of_its_authority() {
    let (ours, other) = (Authority::new("ours"), Authority::new("other"));
    let sieve = ours.serve(Some("ca.pem"));
    for (vouching, expected) in [(None, false), (Some(&other), false), (Some(&ours), true)] {
        assert_eq!(is_taken(&sieve, |client| client.tls(ours.client(vouching))), [expected; 2]);
    }
    assert_eq!(sieve.figure("/spans/accepted"), 2.0);
}

#[test]
fn exporters_reach_a_receiver_that_wants_mutual_tls() {
    let authority = Authority::new("ours");
    let behind = authority.serve(Some("ca.pem"));
    let tls = json!({"ca_file": "ca.pem", "cert_file": "cert.pem", "key_file": "key.pem", "server_name_override": "localhost"});
    let to = |port: Client| json!({"endpoint": format!("https://{}", port.address), "tls": tls});
    let folder = Folder::new(json!({"exporters": {"otlp_http": to(behind.http()), "otlp_grpc": to(behind.grpc())}}));
    authority.write_files(&folder);
    let sieve = Sieve::start_in(folder, &[]);
    sieve.send([span(1, 1)]);
    behind.wait_for_figure("/spans/accepted", 2);
}

#[test]
fn a_receiver_with_tokens_wants_one_on_every_route() {
    let tokens = |tokens: Value| json!({"receivers": {"otlp": {"bearer_tokens": tokens}}});
    let sieve = Sieve::start(tokens(json!(["first", "second"])));
    for path in ["traces", "metrics", "logs", "costs", "decide", "scores"] {
        let reply = sieve.http().post_json(&format!("/v1/{path}"), json!({}));
        assert_eq!((reply.status, reply.header("www-authenticate")), (401, Some("Bearer")));
    }
    assert_eq!(sieve.grpc().export_grpc(&request([])).grpc_status().code(), Code::Unauthenticated);
    let values =
        [("Bearer first", true), ("bearer second", true), ("Bearer firs", false), ("first", false), ("Bearer ", false)];
    for (value, expected) in values {
        assert_eq!(is_taken(&sieve, |client| client.header("authorization", value)), [expected; 2], "{value}");
    }
    sieve.reload(tokens(json!(["second", "third"])));
    assert_eq!(
        ["first", "third"].map(|token| is_taken(&sieve, |client| client.bearer(token))),
        [[false; 2], [true; 2]]
    );
    assert_eq!(sieve.figure("/spans/accepted"), 6.0);
}

#[test]
fn an_admin_port_with_tokens_leaves_only_the_probes_open() {
    let receivers = json!({"otlp": {"bearer_tokens": ["sender"]}});
    let sieve = Sieve::start(json!({"receivers": receivers, "admin": {"bearer_tokens": ["admin"]}}));
    for (path, status) in [("/", 200), ("/metrics", 200), ("/v1/status", 200), ("/v1/decisions/x", 404)] {
        let clients = [sieve.admin(), sieve.admin().bearer("sender"), sieve.admin().bearer("admin")];
        assert_eq!(clients.map(|client| client.get(path).status), [401, 401, status], "{path}");
    }
    assert_eq!(["/healthz", "/readyz"].map(|path| sieve.admin().get(path).status), [200; 2]);
    // A browser's `anyone:admin`.
    sieve.admin().header("authorization", "Basic YW55b25lOmFkbWlu").get("/v1/status").ok();

    let url = sieve.admin_url();
    let without = sieve.folder.run(&["explain", "x", "--admin", &url]);
    assert_eq!(without.code, Some(1));
    assert_contains(&without.stderr, "EVALSIEVE_ADMIN_TOKEN");
    assert_contains(&sieve.folder.run(&["explain", "x", "--admin", &url, "--token", "admin"]).stdout, "not known");
}
