//! The service with a backend for each common use.

use std::ops::{Deref, DerefMut};

use super::*;

pub struct Rig {
    sieve: Sieve,
    /// `records: chosen`, over gRPC.
    pub evaluator: Backend,
    /// `records: all`.
    pub store: Backend,
    /// `records: none`, so decision spans alone.
    pub audit: Backend,
    config: Value,
}

/// Keeps records open however slow the machine is.
pub fn holding(config: Value) -> Value {
    merged(json!({"records": {"settle": "1h", "remote_settle": "1h", "idle": "1h"}}), config)
}

impl Rig {
    /// The exporters are `otlp_grpc/evaluator`, `otlp_http/store` and `otlp_http/audit`; `config` may add to them.
    #[track_caller]
    pub fn start(config: Value) -> Self {
        let [evaluator, store, audit] = [(); 3].map(|()| Backend::start());
        let exporters = json!({
            "otlp_grpc/evaluator": evaluator.exporter(json!({})),
            "otlp_http/store": store.exporter(json!({"records": "all"})),
            "otlp_http/audit": audit.exporter(json!({"records": "none"})),
        });
        let config = merged(json!({"exporters": exporters}), config);
        Self { sieve: Sieve::start(config.clone()), evaluator, store, audit, config }
    }

    /// Reloads with `change` on top of the configuration so far.
    #[track_caller]
    pub fn change(&mut self, change: Value) {
        self.config = merged(self.config.take(), change);
        self.sieve.reload(self.config.clone());
    }

    /// Ends the wait of [`holding`] for every record that has its root.
    #[track_caller]
    pub fn settle(&mut self) {
        self.change(json!({"records": {"settle": "0s", "remote_settle": "0s"}}));
        self.wait_for_figure("/records/open", 0);
    }
}

impl Deref for Rig {
    type Target = Sieve;

    fn deref(&self) -> &Sieve {
        &self.sieve
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Sieve {
        &mut self.sieve
    }
}

/// Sends chosen records of 64 KiB, in traces from 1000 up, until one is refused. Returns how many were taken.
#[track_caller]
pub fn fill(sieve: &Sieve) -> u64 {
    let is_refused = |taken: &u64| {
        let reply = sieve.http().export(&request([span(1000 + taken, 1).padded(64 << 10)]));
        assert!([200, 503].contains(&reply.status), "{reply:?}");
        reply.status == 503
    };
    (0..2000).find(is_refused).expect("the service never filled")
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
