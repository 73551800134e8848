//! A real API server on loopback. It checks and stores objects; with no kubelet, no pod starts.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::helm::{Manifest, helm};
use crate::process::{Server, deploy, file_with, free_ports, run};

const TOKEN: &str = "chart-tests";

pub struct Cluster {
    // Dropped in this order.
    _api_server: Server,
    _etcd: Server,
    port: u16,
    directory: TempDir,
}

pub struct Release {
    pub revision: u64,
    pub manifest: Manifest,
    pub notes: String,
    /// What the API server said of the objects: unknown fields, deprecations, Pod Security violations.
    pub warnings: String,
}

impl Cluster {
    /// It has the namespace `llm`, which warns of pods that are not `restricted`, and the Prometheus Operator's kinds.
    pub fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let [port, client, peer] = free_ports();
        let [client, peer] = [client, peer].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = Server::start(Command::new("etcd").current_dir(&directory).args([
            format!("--listen-client-urls={client}"),
            format!("--advertise-client-urls={client}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
        ]));
        fs::write(directory.path().join("tokens.csv"), format!("{TOKEN},tests,1,system:masters\n")).unwrap();
        let mut api_server = Server::start(Command::new("kube-apiserver").current_dir(&directory).args([
            &format!("--etcd-servers={client}"),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--token-auth-file=tokens.csv",
            "--cert-dir=.",
            // It makes this key for its own certificate before it looks for one to sign tokens with.
            "--service-account-key-file=apiserver.key",
            "--service-account-signing-key-file=apiserver.key",
            "--service-account-issuer=chart-tests",
        ]));
        let groundwork = directory.path().join("groundwork");
        write_groundwork(&groundwork);
        api_server.wait_until("the API server takes a release", || {
            let mut helm = helm_for(port, directory.path());
            run(helm.args(["upgrade", "--install", "--namespace=default", "groundwork"]).arg(&groundwork)).is_ok()
        });
        Self { _api_server: api_server, _etcd: etcd, port, directory }
    }

    /// `verb` is `install` or `upgrade`. Each of `values` is a file, and the later ones win.
    pub fn helm(&self, verb: &str, name: &str, values: &[&str]) -> Release {
        let files: Vec<_> = values.iter().map(|text| file_with(text)).collect();
        let mut helm = helm_for(self.port, self.directory.path());
        helm.args([verb, name, "--namespace=llm", "--output=json"]).arg(deploy("helm/evalsieve"));
        for file in &files {
            helm.arg("--values").arg(file.path());
        }
        let printed = run(&mut helm).unwrap_or_else(|error| panic!("helm {verb} {name}: {error}"));
        let release: Value = serde_json::from_str(&printed.stdout).unwrap();
        assert_eq!(release["info"]["status"], "deployed");
        Release {
            revision: release["version"].as_u64().unwrap(),
            manifest: Manifest::checked(release["manifest"].as_str().unwrap()),
            notes: release["info"]["notes"].as_str().unwrap().to_owned(),
            warnings: printed.stderr,
        }
    }
}

fn helm_for(port: u16, directory: &Path) -> Command {
    let mut helm = helm();
    helm.env("HELM_KUBEAPISERVER", format!("https://127.0.0.1:{port}")).env("HELM_KUBETOKEN", TOKEN);
    helm.env("HELM_KUBECAFILE", directory.join("apiserver.crt")).env("HOME", directory);
    helm
}

/// A chart, because Helm is the only client at hand. What is in `crds/` is waited for.
fn write_groundwork(chart: &Path) {
    let write = |name: &str, object: Value| {
        let path = chart.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, serde_yaml::to_string(&object).unwrap()).unwrap();
    };
    write("Chart.yaml", json!({"apiVersion": "v2", "name": "groundwork", "version": "1.0.0"}));
    let metadata = json!({"name": "llm", "labels": {"pod-security.kubernetes.io/warn": "restricted"}});
    write("templates/namespace.yaml", json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    for (kind, plural) in [("ServiceMonitor", "servicemonitors"), ("PrometheusRule", "prometheusrules")] {
        let anything = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.monitoring.coreos.com")},
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": anything}],
            },
        });
        write(&format!("crds/{plural}.yaml"), definition);
    }
}
