//! Rendering the chart, and reading what it made.

use std::process::Command;

use serde_json::Value;

use crate::process::{assert_valid, deploy, file_with, run};

/// Helm, cut off from any cluster that the person running the tests uses.
pub fn helm() -> Command {
    let mut helm = Command::new("helm");
    helm.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    helm.env("HOME", env!("CARGO_TARGET_TMPDIR")).env("KUBECONFIG", "/dev/null");
    helm
}

pub fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

/// The release `evalsieve` in the namespace `llm`, or Helm's refusal.
pub fn try_render(values: &str) -> Result<Manifest, String> {
    let values = file_with(values);
    let mut template = helm();
    template.args(["template", "evalsieve", "--namespace=llm"]).arg(deploy("helm/evalsieve"));
    run(template.arg("--values").arg(values.path())).map(|printed| Manifest::checked(&printed.stdout))
}

pub fn render(values: &str) -> Manifest {
    try_render(values).unwrap_or_else(|error| panic!("{values}\n{error}"))
}

pub struct Manifest(Vec<Value>);

impl Manifest {
    /// Every configuration that any test renders goes through `evalsieve validate` here.
    pub fn checked(text: &str) -> Self {
        let manifest = Self(text.split("\n---\n").map(yaml).filter(Value::is_object).collect());
        let env = manifest.container()["env"].as_array().into_iter().flatten();
        let variables: Vec<_> = env.map(|variable| variable["name"].as_str().unwrap()).collect();
        assert_valid(manifest.config_text(), &variables);
        manifest
    }

    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|object| object["kind"] == kind).collect()
    }

    pub fn get(&self, kind: &str, component: &str) -> &Value {
        let found = self.all(kind).into_iter().find(|object| component_of(object) == component);
        found.unwrap_or_else(|| panic!("no {kind} for {component}"))
    }

    pub fn workload(&self) -> &Value {
        let runs_sampler = |object: &&Value| component_of(&object["spec"]["template"]) == "sampler";
        self.0.iter().find(runs_sampler).unwrap()
    }

    pub fn pod(&self) -> &Value {
        &self.workload()["spec"]["template"]
    }

    pub fn container(&self) -> &Value {
        &self.pod()["spec"]["containers"][0]
    }

    pub fn config_text(&self) -> &str {
        self.get("ConfigMap", "sampler")["data"]["evalsieve.yaml"].as_str().unwrap()
    }

    pub fn config(&self) -> Value {
        yaml(self.config_text())
    }

    /// The components of the pods that these labels select.
    pub fn selected_by(&self, selector: &Value) -> Vec<&Value> {
        let pods = self.0.iter().map(|object| &object["spec"]["template"]);
        pods.filter(|pod| selects(selector, pod)).map(component_of).collect()
    }
}

pub fn selects(selector: &Value, object: &Value) -> bool {
    selector.as_object().unwrap().iter().all(|(label, value)| object["metadata"]["labels"][label] == *value)
}

fn component_of(object: &Value) -> &Value {
    &object["metadata"]["labels"]["app.kubernetes.io/component"]
}
