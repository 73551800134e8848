//! A reverse proxy that serves the admin port under a prefix, and can play a gateway that has lost it.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::spawn;

use crate::support::*;

const PREFIX: &str = "/tools/sieve";

pub struct Proxy {
    pub url: String,
    is_cut: Arc<AtomicBool>,
}

impl Proxy {
    pub fn to(admin: Client) -> Self {
        let (listener, is_cut) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(false)));
        let proxy = Self { url: format!("http://{}{PREFIX}/", listener.local_addr().unwrap()), is_cut: is_cut.clone() };
        spawn(move || {
            for stream in listener.incoming().flatten() {
                let (admin, is_cut) = (admin.clone(), is_cut.clone());
                spawn(move || relay(stream, &admin, &is_cut));
            }
        });
        proxy
    }

    pub fn cut(&self, is_cut: bool) {
        self.is_cut.store(is_cut, Relaxed);
    }
}

fn relay(mut stream: TcpStream, admin: &Client, is_cut: &AtomicBool) -> Option<()> {
    let head: Vec<_> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.split(' ').nth(1)?.strip_prefix(PREFIX);
    let Some(path) = path.filter(|_| !is_cut.load(Relaxed)) else {
        return stream.write_all(b"HTTP/1.1 502 Bad Gateway\r\nconnection: close\r\n\r\n<h1>Bad gateway</h1>").ok();
    };
    let reply = admin.get(path);
    let headers = reply.headers.iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()));
    let head = format!("HTTP/1.1 {} Relayed\r\nconnection: close\r\n{}\r\n", reply.status, String::from_iter(headers));
    stream.write_all(&[head.as_bytes(), &reply.body].concat()).ok()
}
