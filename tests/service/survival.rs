//! A log that cannot be written costs its lines, and nothing else.

use std::fs::File;
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Stdio};

use crate::support::*;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// The exporter fails and recovers, and a request is refused, each of which is logged.
fn works_with_its_log_in(log: impl Into<Stdio>) {
    let address: SocketAddr = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let backend = Backend::in_mode(Mode::Fail);
    let folder = Folder::new(json!({
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": address}}}},
        "storage": {"directory": "data"},
        "exporters": {"otlp_http": backend.exporter(json!({}))},
    }));
    let mut running = Running(folder.command().args(["--config", CONFIG_FILE]).stderr(log).spawn().unwrap());
    let client = Client::new(address);
    wait_for("the receiver", || client.export(&request([span(1, 1)])).is_ok());
    wait_for("a failed export", || backend.turned_away() > 0);
    assert_eq!(client.post("/v1/traces", PROTOBUF, "not protobuf").status, 400);
    backend.set(Mode::Accept);
    client.export(&request([span(2, 1)])).ok();
    backend.wait_for_spans(2);
    assert!(running.0.try_wait().unwrap().is_none());
}

#[test]
#[cfg(target_os = "linux")]
fn on_a_full_disk() {
    works_with_its_log_in(File::options().write(true).open("/dev/full").unwrap());
}

#[test]
fn in_a_pipe_whose_reader_has_gone() {
    works_with_its_log_in(std::io::pipe().unwrap().1);
}

#[test]
fn in_a_pipe_whose_reader_has_stalled() {
    let (_reader, mut writer) = std::io::pipe().unwrap();
    rustix::fs::fcntl_setfl(&writer, rustix::fs::OFlags::NONBLOCK).unwrap();
    while writer.write(b".").is_ok() {}
    rustix::fs::fcntl_setfl(&writer, rustix::fs::OFlags::empty()).unwrap();
    works_with_its_log_in(writer);
}
