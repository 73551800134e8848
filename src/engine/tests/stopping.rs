//! A stop that meets a step half done.

use std::sync::mpsc;
use std::time::Duration;

use crate::clock;
use crate::config;
use crate::service::Service;

#[tokio::test(flavor = "multi_thread")]
async fn a_drain_waits_for_a_step_that_has_yet_to_queue_its_output() {
    let settings = config::from_yaml(
        "receivers: {otlp: {protocols: {http: {endpoint: '127.0.0.1:0'}}}}
admin: {endpoint: '127.0.0.1:0'}
exporters: {debug: {signals: [metrics]}}",
    );
    let service = Service::start(settings).await.unwrap();
    let engine = service.engine.clone();
    let ((begun, has_begun), (drained, has_drained)) = (mpsc::channel(), mpsc::channel::<()>());
    let stepping = std::thread::spawn(move || {
        engine.0.step(clock::now(), |step| {
            step.policy.routes.metrics(b"", &Default::default(), &mut step.out.items);
            begun.send(()).unwrap();
            // Time enough for a drain that does not wait to end.
            has_drained.recv_timeout(Duration::from_millis(300))
        })
    });
    has_begun.recv().unwrap();
    service.drain(Duration::from_secs(60)).await;
    drop(drained);
    assert_eq!(stepping.join().unwrap(), Err(mpsc::RecvTimeoutError::Timeout), "the drain ended during the step");
}
