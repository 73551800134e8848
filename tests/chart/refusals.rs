//! Values that the chart turns down, and their neighbours that it takes.

use crate::helm::{helm, render, try_render};
use crate::process::{deploy, run};

#[track_caller]
fn assert_refused(values: &str, cause: &str) {
    let Err(error) = try_render(values) else { panic!("accepted {values}") };
    assert!(error.contains(cause), "{values} should be refused for {cause:?}:\n{error}");
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn a_limit_on_several_replicas_needs_a_ledger_or_consent() {
    for (limit, key) in [
        ("cost_budget: 5", "config.sampling.cost_budget"),
        ("monthly_budget: 600", "config.sampling.monthly_budget"),
        ("per_app: {shop: {monthly_budget: 60}}", "config.sampling.per_app.shop.monthly_budget"),
        ("throttle: 60", "config.sampling.throttle"),
        ("cost_budget: '${env:BUDGET:-5}'", "config.sampling.cost_budget"),
        ("per_app: {shop: {cost_budget: 5}}", "config.sampling.per_app.shop.cost_budget"),
        ("per_app: {'*': {throttle: 60}}", "config.sampling.per_app.*.throttle"),
    ] {
        assert_refused(&format!("replicaCount: 2\nconfig: {{sampling: {{{limit}}}}}"), key);
    }
    for several in ["{mode: statefulset, replicaCount: 2", "{mode: daemonset", "{autoscaling: {enabled: true}"] {
        let with = |rest: &str| format!("{several}, {rest}}}");
        assert_refused(&with("config: {sampling: {throttle: 60}}"), "allowPerReplicaLimits=true if you mean it");
        render(&with("config: {sampling: {throttle: 60}}, allowPerReplicaLimits: true"));
        render(&with("config: {sampling: {throttle: 60}}, valkey: {enabled: true}"));
        render(&with("config: {sampling: {throttle: 60}, ledger: {url: 'redis://mine'}}"));
        render(&with("config: {sampling: {sample_rate: 0.1, throttle: null}}"));
    }
    render("config: {sampling: {throttle: 60}}");
    render(
        "{replicaCount: 3, autoscaling: {enabled: true, minReplicas: 1, maxReplicas: 1},
          config: {sampling: {throttle: 60}}}",
    );
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn values_that_cannot_work_together_name_the_cause() {
    for (values, cause) in [
        ("{valkey: {enabled: true}, config: {ledger: {url: 'redis://mine'}}}", "keep one of them"),
        ("config: {ledger: {prefix: ours}}", "names no server"),
        ("config: {receivers: {otlp: {protocols: {grpc: null, http: null}}}}", "neither grpc nor http"),
        ("config: {receivers: null}", "neither grpc nor http"),
        ("config: {receivers: {otlp: {protocols: {http: {endpoint: 'localhost:4318'}}}}}", "protocols.http.endpoint"),
        ("config: {admin: {endpoint: '127.0.0.1:8888'}}", "config.admin.endpoint"),
        ("config: {admin: {endpoint: '0.0.0.0:0'}}", "config.admin.endpoint"),
        ("config: {admin: null}", "config.admin.endpoint"),
        ("config: {memory_limit_mib: 820}", "resources.limits.memory (1024 MiB)"),
        ("{mode: statefulset, config: {storage: {max_size_mib: 5120}}}", "raise persistence.size"),
        ("config: {storage: {directory: /data}}", "no writable volume"),
        ("{config: {storage: {directory: /data2}}, extraVolumeMounts: [{mountPath: /data}]}", "no writable volume"),
        ("config: {records: {keep_skipped: 2h}}", "keep_skipped keeps records on disk"),
        ("{mode: daemonset, autoscaling: {enabled: true}}", "autoscaling does not apply"),
        ("{mode: daemonset, podDisruptionBudget: {enabled: true}}", "podDisruptionBudget does not apply"),
        ("autoscaling: {enabled: true, minReplicas: 11}", "minReplicas is above"),
        ("{autoscaling: {enabled: true}, resources: null}", "set resources.requests.cpu"),
        ("podDisruptionBudget: {enabled: true, minAvailable: 1, maxUnavailable: 1}", "not both"),
        ("{serviceMonitor: {enabled: true}, config: {admin: {bearer_tokens: [t]}}}", "bearerTokenSecret"),
        ("prometheusRule: {enabled: true, disabledAlerts: [SpansLost]}", "none of EvalsieveSpansLost"),
    ] {
        assert_refused(values, cause);
    }
    render("config: {memory_limit_mib: 819}");
    render("config: {records: {keep_skipped: 0s}}");
    render("{mode: statefulset, config: {records: {keep_skipped: 2h}}}");
    render("{config: {storage: {directory: /data/spans}}, extraVolumeMounts: [{name: data, mountPath: /data/}]}");
}

#[test]
#[ignore = "needs helm, kube-apiserver and etcd"]
fn the_schema_names_a_wrong_value() {
    for (values, key) in [
        ("mode: sidecar", "mode"),
        ("replicas: 2", "replicas"),
        ("replicaCount: -1", "replicaCount"),
        ("valkey: {enable: true}", "enable"),
        ("valkey: {enabled: 'false'}", "enabled"),
        ("image: {tag: 1.10}", "tag"),
        ("config: {processors: {batch: {}}}", "processors"),
        ("resources: {limits: {memory: 512m}}", "memory"),
        ("resources: {limits: {memory: 512}}", "memory"),
        ("persistence: {size: 5GB}", "size"),
        ("terminationGracePeriodSeconds: 10", "terminationGracePeriodSeconds"),
        ("serviceMonitor: {bearerTokenSecret: {name: tokens}}", "key"),
    ] {
        assert_refused(values, "schema");
        assert_refused(values, key);
    }
    run(helm().args(["lint", "--strict"]).arg(deploy("helm/evalsieve"))).unwrap();
}
