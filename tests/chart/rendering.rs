//! What follows from the values.

use std::fs;

use serde_json::{Value, json};

use crate::helm::{render, selects, yaml};
use crate::installs::EVERYTHING;
use crate::process::deploy;

fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn config_is_merged_over_the_defaults() {
    let config = render(EVERYTHING).config();
    assert_eq!(
        config["receivers"]["otlp"]["protocols"],
        json!({
            "grpc": {"endpoint": "0.0.0.0:4317"},
            "http": {"endpoint": "0.0.0.0:4318", "max_request_body_size": 10_485_760},
        })
    );
    assert_eq!(
        config["ledger"],
        json!({
            "url": "redis://evalsieve-valkey:6379",
            "password": "${env:VALKEY_PASSWORD}",
            "patience": "30s",
            "handover": "http://evalsieve-handover:4318",
        })
    );
    for section in ["exporters", "sources", "scores"] {
        assert_eq!(config[section], yaml(EVERYTHING)["config"][section]);
    }
}

#[test]
fn the_chart_takes_every_section_of_the_configuration() {
    let sections = |schema: &Value| Vec::from_iter(schema["properties"].as_object().unwrap().keys().cloned());
    let chart = yaml(include_str!("../../deploy/helm/evalsieve/values.schema.json"));
    let own = serde_json::from_str(include_str!("../../config/evalsieve.schema.json")).unwrap();
    assert_eq!(sections(&chart["properties"]["config"]), sections(&own));
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn names_in_the_config_stay_text() {
    let values = r#"config: {sampling: {sample_rate: {"{{ .Release.Name }}": 0.5, "a: #b": 0, "007": 1, "no": 1}}}"#;
    assert_eq!(render(values).config()["sampling"], yaml(values)["config"]["sampling"]);
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn the_memory_limit_is_three_quarters_of_the_containers() {
    for (limit, mib) in
        [("512Mi", 384), ("1.5Gi", 1152), ("1G", 714), ("524288Ki", 384), ("2147483648", 1536), ("'1e9'", 714)]
    {
        let config = render(&format!("resources: {{limits: {{memory: {limit}}}}}")).config();
        assert_eq!(config["memory_limit_mib"], mib, "{limit}");
    }
    assert_eq!(render("config: {memory_limit_mib: 300}").config()["memory_limit_mib"], 300);
    assert_eq!(render("resources: {limits: null}").config().get("memory_limit_mib"), None);
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn a_statefulset_keeps_its_storage_on_the_volume() {
    for (values, directory, mib) in [
        ("", "/var/lib/evalsieve", 4096),
        ("persistence: {size: 20Gi}", "/var/lib/evalsieve", 16384),
        ("config: {storage: {directory: /data, max_size_mib: 1000}}", "/data", 1000),
    ] {
        let manifest = render(&format!("mode: statefulset\n{values}"));
        assert_eq!(manifest.config()["storage"], json!({"directory": directory, "max_size_mib": mib}));
        let claim = &manifest.workload()["spec"]["volumeClaimTemplates"][0]["metadata"]["name"];
        assert_eq!(manifest.container()["volumeMounts"][1], json!({"name": claim, "mountPath": directory}));
    }
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn the_drain_fits_the_grace_period() {
    for (values, grace, drain) in [("", 35, 25), ("terminationGracePeriodSeconds: 120", 120, 110)] {
        let manifest = render(values);
        assert_eq!(manifest.pod()["spec"]["terminationGracePeriodSeconds"], grace);
        assert_eq!(manifest.container()["lifecycle"]["preStop"]["sleep"]["seconds"], 5);
        assert_eq!(manifest.container()["args"][2], format!("--drain-timeout={drain}s"));
    }
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn ports_follow_the_endpoints() {
    let manifest = render(
        "
mode: daemonset
networkPolicy: {enabled: true}
config:
  receivers: {otlp: {protocols: {http: null, grpc: {endpoint: '0.0.0.0:14317'}}}}
  admin: {endpoint: '[::]:9999'}",
    );
    assert_eq!(manifest.config()["receivers"]["otlp"]["protocols"], json!({"grpc": {"endpoint": "0.0.0.0:14317"}}));
    assert_eq!(
        manifest.container()["ports"],
        json!([{"name": "otlp", "containerPort": 14317, "hostPort": 14317}, {"name": "admin", "containerPort": 9999}])
    );
    let service = &manifest.get("Service", "sampler")["spec"];
    assert_eq!(service["ports"], json!([{"name": "otlp", "port": 14317, "targetPort": "otlp", "appProtocol": "grpc"}]));
    assert_eq!(service["internalTrafficPolicy"], "Local");
    assert_eq!(each(&manifest.get("Service", "admin")["spec"]["ports"], "port"), json!([9999]));
    let policy = &manifest.get("NetworkPolicy", "sampler")["spec"];
    assert_eq!(each(&policy["ingress"], "ports"), json!([[{"port": 14317}], [{"port": 9999}]]));
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn every_selector_picks_only_its_own() {
    let manifest = render(&format!("{EVERYTHING}podDisruptionBudget: {{enabled: true}}"));
    for (kind, component, pointer, pods) in [
        ("Service", "sampler", "/spec/selector", "sampler"),
        ("Service", "admin", "/spec/selector", "sampler"),
        ("Service", "valkey", "/spec/selector", "valkey"),
        ("PodDisruptionBudget", "sampler", "/spec/selector/matchLabels", "sampler"),
        ("NetworkPolicy", "sampler", "/spec/podSelector/matchLabels", "sampler"),
        ("NetworkPolicy", "sampler", "/spec/egress/1/to/0/podSelector/matchLabels", "valkey"),
        ("NetworkPolicy", "valkey", "/spec/podSelector/matchLabels", "valkey"),
        ("NetworkPolicy", "valkey", "/spec/ingress/0/from/0/podSelector/matchLabels", "sampler"),
    ] {
        let selector = manifest.get(kind, component).pointer(pointer).unwrap();
        assert_eq!(manifest.selected_by(selector), [pods], "{kind} {component} {pointer}");
    }
    let scraped = &manifest.get("ServiceMonitor", "sampler")["spec"]["selector"]["matchLabels"];
    let services: Vec<_> = manifest.all("Service").into_iter().filter(|service| selects(scraped, service)).collect();
    assert_eq!(services, [manifest.get("Service", "admin")]);
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn the_pods_have_a_read_only_root_and_take_a_password_of_yours() {
    let manifest = render("valkey: {enabled: true, existingSecret: mine}");
    assert!(manifest.all("Secret").is_empty());
    for component in ["sampler", "valkey"] {
        let container = &manifest.get("Deployment", component)["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        assert_eq!(container["env"][0]["valueFrom"]["secretKeyRef"], json!({"name": "mine", "key": "password"}));
    }
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn an_autoscaler_owns_the_replica_count() {
    assert_eq!(render("replicaCount: 3").workload()["spec"]["replicas"], 3);
    let manifest = render("{mode: statefulset, replicaCount: 3, autoscaling: {enabled: true}}");
    assert_eq!(manifest.workload()["spec"].get("replicas"), None);
    assert_eq!(
        manifest.get("HorizontalPodAutoscaler", "sampler")["spec"]["scaleTargetRef"],
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": manifest.workload()["metadata"]["name"]})
    );
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn the_prometheus_rule_is_the_alerts_file_scoped_to_the_release() {
    let rules_of = |values| render(values).get("PrometheusRule", "sampler")["spec"]["groups"][0]["rules"].clone();
    let file = yaml(&fs::read_to_string(deploy("prometheus/alerts.yaml")).unwrap());
    let rules = file["groups"][0]["rules"].as_array().unwrap();
    assert_eq!(rules_of("prometheusRule: {enabled: true}"), json!(rules));
    assert_eq!(rules_of("prometheusRule: {enabled: true, disabledAlerts: [EvalsieveSpansLost]}"), json!(rules[1..]));

    let scope = r#"namespace="llm",job="evalsieve-admin""#;
    let scoped = rules_of(EVERYTHING);
    for (index, rule) in rules.iter().enumerate() {
        let expr = scoped[index]["expr"].as_str().unwrap();
        assert_eq!(expr.matches(scope).count(), expr.matches("evalsieve_").count(), "{expr}");
        assert_eq!(expr.replace(&format!("{{{scope}}}"), "").replace(&format!("{scope},"), ""), rule["expr"]);
    }
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn the_documented_values_work() {
    let page = fs::read_to_string(deploy("../docs/deploying.md")).unwrap();
    let examples = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let ledgers: Vec<_> = examples.map(|values| render(values).config()["ledger"]["url"].clone()).collect();
    assert_eq!(ledgers, ["redis://evalsieve-valkey:6379", "rediss://valkey.data.svc:6379"]);
    for value in yaml(&fs::read_to_string(deploy("helm/evalsieve/values.yaml")).unwrap()).as_object().unwrap().keys() {
        assert!(page.contains(&format!("`{value}")), "{value} is not in docs/deploying.md");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_fleet_hands_over_through_a_service_that_reaches_other_nodes() {
    let manifest = render("{mode: daemonset, valkey: {enabled: true}}");
    assert_eq!(manifest.config()["ledger"]["handover"], "http://evalsieve-handover:4318");
    let service = &manifest.get("Service", "handover")["spec"];
    assert_eq!((&service["ports"][0]["port"], &service["internalTrafficPolicy"]), (&json!(4318), &json!(null)));

    let own = render("{valkey: {enabled: true}, config: {ledger: {handover: 'https://sampler.example:4318'}}}");
    assert_eq!(own.config()["ledger"]["handover"], "https://sampler.example:4318");
    assert_eq!(own.all("Service").len(), manifest.all("Service").len() - 1);
}
