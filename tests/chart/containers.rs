//! The files that the image and the compose trial run on. These tests need no other program.

use std::fs;

use serde_json::Value;

use crate::helm::yaml;
use crate::process::{assert_valid, deploy};

fn read(path: &str) -> String {
    fs::read_to_string(deploy(path)).unwrap()
}

#[test]
fn both_configurations_are_valid_and_listen_where_the_chart_does() {
    let chart = &yaml(&read("helm/evalsieve/values.yaml"))["config"];
    for text in ["config/image.yaml", "config/compose.yaml"].map(read) {
        assert_valid(&text, &[]);
        for section in ["receivers", "admin"] {
            assert_eq!(yaml(&text)[section], chart[section]);
        }
    }
}

#[test]
fn the_compose_replicas_fit_their_configuration() {
    let mut compose: serde_yaml::Value = serde_yaml::from_str(&read("compose.yaml")).unwrap();
    compose.apply_merge().unwrap();
    let services: Value = serde_json::to_value(&compose["services"]).unwrap();
    let config = yaml(&read("config/compose.yaml"));
    for name in ["a", "b"] {
        let replica = &services[format!("replica-{name}")];
        let storage = format!("storage-{name}:{}", config["storage"]["directory"].as_str().unwrap());
        assert_eq!(replica["volumes"][1], storage);
        assert_eq!(replica["mem_limit"], format!("{}m", config["memory_limit_mib"].as_u64().unwrap() * 4 / 3));
    }
}

#[test]
fn the_chart_and_the_image_are_for_this_version() {
    assert_eq!(yaml(&read("helm/evalsieve/Chart.yaml"))["appVersion"], env!("CARGO_PKG_VERSION"));
    let toolchain = format!("FROM rust:{}-", env!("CARGO_PKG_RUST_VERSION"));
    assert!(read("Dockerfile").contains(&toolchain), "the Dockerfile should have {toolchain}");
}
