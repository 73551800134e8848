//! `helm install` and `helm upgrade` against a real API server.

use crate::cluster::{Cluster, Release};

pub const EVERYTHING: &str = include_str!("everything.yaml");
const SCALED: &str = "
autoscaling: {enabled: true, behavior: {scaleDown: {stabilizationWindowSeconds: 600}}}
podDisruptionBudget: {enabled: true, minAvailable: 50%}";

fn checksum(release: &Release) -> &str {
    release.manifest.pod()["metadata"]["annotations"]["checksum/config"].as_str().unwrap()
}

fn password(release: &Release) -> &str {
    release.manifest.get("Secret", "valkey")["data"]["password"].as_str().unwrap()
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn each_mode_installs_and_upgrades() {
    let cluster = Cluster::start();
    for (name, kind, scaling) in
        [("deployment", "Deployment", SCALED), ("statefulset", "StatefulSet", SCALED), ("daemonset", "DaemonSet", "")]
    {
        let mode = &format!("mode: {name}");
        let plain = cluster.helm("install", name, &[mode]);
        assert_eq!(plain.manifest.workload()["kind"], kind);
        // Only the agent's host ports fall short of the strictest Pod Security Standard.
        if name == "daemonset" {
            assert!(plain.warnings.contains("hostPort"), "{}", plain.warnings);
        } else {
            assert_eq!(plain.warnings, "");
        }

        let full = cluster.helm("upgrade", name, &[mode, EVERYTHING, scaling]);
        assert_eq!(full.warnings, "");
        assert_ne!(checksum(&full), checksum(&plain));

        let same = cluster.helm("upgrade", name, &[mode, EVERYTHING, scaling]);
        assert_eq!(same.manifest.pod(), full.manifest.pod(), "an upgrade that changes nothing restarts nothing");
        assert_eq!(password(&same), password(&full));

        let back = cluster.helm("upgrade", name, &[mode]);
        assert_eq!((back.revision, checksum(&back)), (4, checksum(&plain)));
    }
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn a_release_with_the_longest_name_moves_between_modes_and_its_notes_follow() {
    let cluster = Cluster::start();
    let name = &"x".repeat(53);
    let budget = "config: {sampling: {cost_budget: 5}}";
    let service = &name[..52];

    let alone = cluster.helm("install", name, &[budget]).notes;
    assert!(alone.contains(&format!("OTEL_EXPORTER_OTLP_ENDPOINT=http://{service}.llm.svc:4317")), "{alone}");
    assert!(alone.contains(&format!("port-forward service/{service}-admin 8888")), "{alone}");
    assert!(alone.contains("starts the budget again") && alone.contains("no exporter yet"), "{alone}");

    let http_only = "config: {receivers: {otlp: {protocols: {grpc: null, http: {endpoint: '[::]:9000'}}}}}";
    let stored = cluster.helm("upgrade", name, &[budget, http_only, "mode: statefulset"]).notes;
    assert!(stored.contains(".llm.svc:9000") && !stored.contains("grpc"), "{stored}");
    assert!(!stored.contains("starts the budget again"), "{stored}");

    let agents = cluster.helm("upgrade", name, &[budget, "{mode: daemonset, allowPerReplicaLimits: true}"]).notes;
    assert!(agents.contains("own node") && agents.contains("whole of config.sampling.cost_budget"), "{agents}");

    let fleet = cluster.helm("upgrade", name, &[EVERYTHING, "replicaCount: 3"]).notes;
    assert!(!fleet.contains("no ledger") && !fleet.contains("no exporter"), "{fleet}");
    assert!(!fleet.contains("no handover") && !alone.contains("no handover"), "{fleet}{alone}");

    let tls = "config: {receivers: {otlp: {protocols: {http: {tls: {cert_file: /tls/crt, key_file: /tls/key}}}}}}";
    let secured = cluster.helm("upgrade", name, &[EVERYTHING, tls]).notes;
    assert!(secured.contains("no handover"), "{secured}");
    let own = "config: {ledger: {handover: 'https://sampler.example:4318'}}";
    let mended = cluster.helm("upgrade", name, &[EVERYTHING, tls, own]).notes;
    assert!(!mended.contains("no handover"), "{mended}");
}
