//! The Helm chart, the compose file and the image's configuration.
//!
//! `cargo test --test chart -- --include-ignored` needs helm, kube-apiserver, etcd and valkey-server on PATH.

mod cluster;
mod containers;
mod fleet;
mod helm;
mod installs;
mod process;
mod refusals;
mod rendering;
