use std::future::ready;
use std::net::{SocketAddr, TcpListener};
use std::time::SystemTime;

use http::StatusCode;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::pools::{LOOK_UP_EVERY, SHUNNED_FOR};
use super::*;
use crate::config::Secret;
use crate::fake_backend::Backend;

fn client(url: &str, proxy: Option<&Proxy>, is_grpc: bool) -> Client {
    let headers = [("authorization", "Basic cGstbGYtMTIzNDpzay1sZi1hYmNkZWY5OQ=="), ("x-project", "7")];
    let headers = &Vec::from(headers.map(|(name, value)| (HeaderName::from_static(name), Secret::new(value))));
    let options = Options {
        headers,
        tls: &ClientTls::default(),
        proxy,
        timeout: Duration::from_secs(60),
        max_reply: 99,
        is_grpc,
    };
    Client::new(&url.parse().unwrap(), options).unwrap()
}

fn post(url: &str) -> Request<Bytes> {
    Request::post(url).body(Bytes::from("body")).unwrap()
}

/// Three backends that share a port, each on an address of its own.
fn replicas() -> [Backend; 3] {
    let bind = |host: u8, port| TcpListener::bind(SocketAddr::from(([127, 0, 0, host], port)));
    loop {
        let first = bind(1, 0).unwrap();
        let port = first.local_addr().unwrap().port();
        if let (Ok(second), Ok(third)) = (bind(2, port), bind(3, port)) {
            return [first, second, third].map(|listener| Backend::on(listener, None));
        }
    }
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs several loopback addresses")]
async fn requests_are_spread_over_a_names_addresses_and_follow_them() {
    for is_grpc in [false, true] {
        let backends = replicas();
        let url = format!("http://backend.test:{}/", backends[0].address.port());
        let (client, mut now) = (client(&url, None, is_grpc), Instant::now());
        let pools = &client.0.pools;
        let next = async |places: &[usize], now| {
            let found = ready(Ok(places.iter().map(|&place| backends[place].address).collect()));
            pools.next_among(found, now).await.unwrap()
        };
        let share_of_six = async |places: &[usize], now| {
            let counts = || backends.each_ref().map(|backend| backend.received().len());
            let before = counts();
            for _ in 0..6 {
                next(places, now).await.request(post(&url).map(Full::new)).await.unwrap();
            }
            [0, 1, 2].map(|place| counts()[place] - before[place])
        };
        assert_eq!(share_of_six(&[0, 1], now).await, [3, 3, 0]);
        assert_eq!(share_of_six(&[2], now).await, [3, 3, 0], "the name is not looked up for every request");
        now += LOOK_UP_EVERY;
        assert_eq!(share_of_six(&[0, 1, 2], now).await, [2, 2, 2]);
        now += LOOK_UP_EVERY;
        assert_eq!(share_of_six(&[1, 2], now).await, [0, 3, 3]);
        now += LOOK_UP_EVERY;
        assert_eq!(share_of_six(&[], now).await, [0, 3, 3], "known addresses outlast the resolver");

        pools.shun(&next(&[1, 2], now).await, now).await;
        assert!(share_of_six(&[1, 2], now).await.contains(&6));
        assert_eq!(share_of_six(&[1, 2], now + SHUNNED_FOR).await, [0, 3, 3]);
    }
}

/// Answers one CONNECT with `status`, and joins the tunnel to `backend`. Returns the request's head.
async fn tunnel_once(listener: tokio::net::TcpListener, status: u16, backend: SocketAddr) -> String {
    let (mut stream, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
    while stream.read_line(&mut head).await.unwrap() > 2 {}
    stream.write_all(format!("HTTP/1.1 {status} Said\r\n\r\n").as_bytes()).await.unwrap();
    let mut onward = tokio::net::TcpStream::connect(backend).await.unwrap();
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut stream, &mut onward).await });
    head
}

fn proxy_at(address: SocketAddr) -> Proxy {
    Proxy { url: format!("http://{address}").parse().unwrap(), credentials: Some(Secret::new("me:p@ss")) }
}

#[tokio::test]
async fn a_tunnel_carries_grpc_and_keeps_the_proxys_password_from_the_backend() {
    for status in [200, 407] {
        let (listener, backend) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Backend::start());
        let (url, proxy) = ("http://backend.test:4317/", proxy_at(listener.local_addr().unwrap()));
        let client = client(url, Some(&proxy), true);
        let (head, reply) = tokio::join!(tunnel_once(listener, status, backend.address), client.exchange(post(url)));
        assert!(head.starts_with("CONNECT backend.test:4317 HTTP/1.1\r\n"), "{head}");
        assert!(head.contains("Proxy-Authorization: Basic bWU6cEBzcw==\r\n"), "{head}");
        match reply {
            Ok(_) => assert!(status == 200 && !backend.received()[0].headers.contains_key(PROXY_AUTHORIZATION)),
            Err(error) => assert!(status == 407 && error.to_string().ends_with("password in proxy_url"), "{error}"),
        }
    }
}

#[tokio::test]
async fn plain_http_is_handed_to_the_proxy() {
    let (proxy, url) = (Backend::start(), "http://backend.test/v1/traces");
    client(url, Some(&proxy_at(proxy.address)), false).exchange(post(url)).await.unwrap();
    let headers = &proxy.received()[0].headers;
    assert_eq!([&headers["host"], &headers[PROXY_AUTHORIZATION]], ["backend.test", "Basic bWU6cEBzcw=="]);
}

#[test]
fn a_reason_is_found_in_any_common_form_and_shows_no_secret() {
    let client = client("http://backend.test/v1/traces?key=q%2Fry-key", None, false);
    let protobuf = prost::Message::encode_to_vec(&tonic_types::Status { message: "no".into(), ..Default::default() });
    let cases: [(&str, &[u8], Option<&str>); 12] = [
        ("text/plain", b" Invalid Host header\r\n\x1b[2J", Some("Invalid Host header [2J")),
        ("application/json", br#"{"detail": [{"msg": "field required"}]}"#, Some("field required")),
        ("application/json", br#"{"error": {"message": "quota"}, "echo": "x"}"#, Some("quota")),
        ("application/json", br#"{"echo": "x"}"#, None),
        ("application/x-protobuf", &protobuf, Some("no")),
        ("text/html", b"<html><title>Blocked</title>x", Some("Blocked")),
        ("", b"\xFF\xFE", None),
        ("", b"", None),
        ("", b"bad Basic cGstbGYtMTIzNDpzay1sZi1hYmNkZWY5OQ==", Some("bad Basic [secret]")),
        ("", b"bad key 'sk-lf-abcdef99' (...ef99) of pk-lf-1234", Some("bad key [secret] [secret] of [secret]")),
        ("", b"no q/ry-key, no ?key=q%2Fry-key", Some("no [secret] no [secret]")),
        ("", b"no project 7 of 17", Some("no project [secret] of 17")),
    ];
    let reply = |status, (name, value): (&'static str, &str), body: &[u8]| Reply {
        status,
        headers: HeaderMap::from_iter([(HeaderName::from_static(name), value.parse().unwrap())]),
        body: Bytes::copy_from_slice(body),
        is_whole: true,
        trailers: HeaderMap::new(),
    };
    for (kind, body, expected) in cases {
        let reply = reply(StatusCode::FORBIDDEN, ("content-type", kind), body);
        assert_eq!(client.reason(&reply, &[]).as_deref(), expected);
    }
    let moved = reply(StatusCode::FOUND, ("location", "https://me:pw@new.test/otlp?token=1"), b"");
    assert_eq!(client.reason(&moved, &[]).unwrap(), "moved to https://new.test/otlp");
    let long = reply(StatusCode::FORBIDDEN, ("content-type", ""), "é".repeat(9999).as_bytes());
    assert_eq!(client.reason(&long, &[]).unwrap().chars().count(), 300);
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let now: SystemTime = httpdate::parse_http_date("Fri, 25 Dec 2026 12:00:00 GMT").unwrap();
    let cases = [
        ("30", Some(30_000)),
        ("0.5", Some(500)),
        ("Fri, 25 Dec 2026 12:01:00 GMT", Some(60_000)),
        ("99999999999", Some(3_600_000)),
        ("Fri, 25 Dec 2026 11:00:00 GMT", None),
        ("0", None),
        ("-1", None),
        ("NaN", None),
        ("soon", None),
    ];
    for (value, millis) in cases {
        assert_eq!(reply::retry_after(value, now), millis.map(Duration::from_millis), "{value}");
    }
}
