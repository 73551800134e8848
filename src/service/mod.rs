//! Wires the stages together, starts them, and drains them.

mod drain;
mod reload;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use reload::Watch;

use crate::admin::Admin;
use crate::admin::metrics::{Metrics, MetricsError};
use crate::config::{Exporter, Listener, MIB, Settings};
use crate::engine::{Engine, SHARDS};
use crate::export::courier::{Courier, Link};
use crate::export::destination::SetupError;
use crate::ledger::{Ledger, LedgerError};
use crate::memory::IdlePages;
use crate::receive::Receiver;
use crate::server::{Connections, ListenError, Port};
use crate::store::StoreError;
use crate::store::writer::{Writer, Writing};
use crate::time;

/// How late a record may close. Closing and sending many at once is cheaper.
const TICK: Duration = Duration::from_millis(100);
const UPKEEP: Duration = Duration::from_millis(200);
const ADMIN_CONNECTIONS_ROOM: usize = 12 * MIB;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error("exporters.{name}: {cause}")]
    Exporter { name: String, cause: SetupError },
    #[error(transparent)]
    Storage(#[from] StoreError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error(transparent)]
    Metrics(#[from] MetricsError),
}

pub struct Service {
    pub engine: Arc<Engine>,
    /// As they are in force.
    settings: Settings,
    receiver: Arc<Receiver>,
    admin: Arc<Admin>,
    grpc: Option<Port>,
    http: Option<Port>,
    admin_port: Port,
    connections: Connections,
    couriers: Vec<Arc<Courier>>,
    hurry: CancellationToken,
    writing: Option<Writing>,
    /// The ledger's task, which makes its last round when the guard is dropped.
    rounds: Option<(JoinHandle<()>, DropGuard)>,
    /// They run until the service is dropped.
    tasks: JoinSet<()>,
}

pub fn link(exporter: &Exporter) -> Result<Link, StartError> {
    Link::new(&exporter.destination).map_err(|cause| StartError::Exporter { name: exporter.name.clone(), cause })
}

async fn bind(key: &'static str, listener: Option<&Listener>) -> Result<Option<Port>, ListenError> {
    let Some(listener) = listener else { return Ok(None) };
    Port::bind(key, &listener.endpoint, listener.tls.as_ref()).await.map(Some)
}

impl Service {
    /// Everything that can fail is done before any request is taken.
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        Self::start_with(Engine::new(&settings, time::now()), settings).await
    }

    /// The engine must have been made from these settings.
    pub async fn start_with(mut engine: Engine, settings: Settings) -> Result<Self, StartError> {
        let journal = settings.storage.as_ref().map(|storage| engine.open_storage(storage, time::now())).transpose()?;
        let engine = Arc::new(engine);
        let grpc = bind("receivers.otlp.protocols.grpc", settings.receivers.grpc.as_ref()).await?;
        let http = bind("receivers.otlp.protocols.http", settings.receivers.http.as_ref()).await?;
        let admin_port = Port::bind("admin", &settings.admin.endpoint, None).await?;
        let links = settings.exporters.iter().map(link).collect::<Result<Vec<_>, _>>()?;
        let ledger = settings.ledger.as_ref().map(|ledger| Ledger::new(ledger, engine.clone())).transpose()?;
        let ports = [("grpc", &grpc), ("http/protobuf", &http)];
        let urls = ports.into_iter().filter_map(|(protocol, port)| Some((protocol.into(), port.as_ref()?.url())));
        let metrics = Metrics::new(engine.clone(), settings.telemetry.as_ref())?;
        let admin = Arc::new(Admin::new(engine.clone(), urls.collect(), metrics));
        let writer = journal
            .zip(settings.storage.as_ref())
            .map(|(journal, storage)| Writer::new(engine.clone(), journal, storage));
        let writing = writer.transpose()?.map(Writer::start);

        let hurry = CancellationToken::new();
        let courier = |(place, (exporter, link)): (usize, (&Exporter, Link))| {
            Courier::start(engine.clone(), place, exporter.route.forward_headers, link, hurry.clone())
        };
        let mut service = Self {
            couriers: settings.exporters.iter().zip(links).enumerate().map(courier).collect(),
            receiver: Arc::new(Receiver::new(engine.clone(), &settings.receivers)),
            connections: Connections::new(engine.shares.usable / 2, engine.connections.clone()),
            tasks: JoinSet::new(),
            rounds: ledger.map(|ledger| {
                let stopping = CancellationToken::new();
                (tokio::spawn(ledger.run(stopping.clone())), stopping.drop_guard())
            }),
            engine,
            settings,
            admin,
            grpc,
            http,
            admin_port,
            hurry,
            writing,
        };
        service.keep_time();
        service.listen();
        Ok(service)
    }

    fn keep_time(&mut self) {
        let parts = tokio::runtime::Handle::current().metrics().num_workers().min(SHARDS);
        for part in 0..parts {
            let engine = self.engine.clone();
            self.tasks.spawn(async move {
                loop {
                    sleep(TICK).await;
                    engine.close_due_as_stored(part, parts, time::now).await;
                }
            });
        }
        let (engine, mut idle_pages) = (self.engine.clone(), IdlePages::new());
        self.tasks.spawn(async move {
            loop {
                sleep(TICK).await;
                idle_pages.follow(engine.memory_used(), &engine.shares);
            }
        });
        let engine = self.engine.clone();
        self.tasks.spawn(async move {
            let mut logged = Vec::new();
            loop {
                engine.keep_time(time::now());
                engine.give_up_claims(false, time::now());
                for warning in engine.warnings() {
                    if !logged.contains(&warning) {
                        tracing::warn!("{}", logged.push_mut(warning));
                    }
                }
                sleep(UPKEEP).await;
            }
        });
    }

    fn listen(&mut self) {
        let receivers = &self.settings.receivers;
        if let (Some(port), Some(&Listener { max_request_size, .. })) = (&mut self.grpc, receivers.grpc.as_ref()) {
            let receiver = self.receiver.clone();
            port.serve(&self.connections, move |request| receiver.clone().grpc(request, max_request_size));
        }
        if let (Some(port), Some(&Listener { max_request_size, .. })) = (&mut self.http, receivers.http.as_ref()) {
            let receiver = self.receiver.clone();
            port.serve(&self.connections, move |request| receiver.clone().http(request, max_request_size));
        }
        let (admin, connections) = (self.admin.clone(), Connections::new(ADMIN_CONNECTIONS_ROOM, Default::default()));
        admin.tokens.set(&self.settings.admin.bearer_tokens);
        admin.ready.store(true, Relaxed);
        self.admin_port.serve(&connections, move |request| admin.clone().answer(request));
    }

    pub fn grpc_address(&self) -> Option<SocketAddr> {
        self.grpc.as_ref().map(|port| port.address)
    }

    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http.as_ref().map(|port| port.address)
    }

    pub fn admin_address(&self) -> SocketAddr {
        self.admin_port.address
    }
}
