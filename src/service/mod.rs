//! Wires the stages together, starts them, and drains them.

mod drain;
mod idle_pages;
mod polling;
mod reload;
mod rounds;
mod upkeep;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use reload::Watch;

use self::polling::Polling;
use self::rounds::Rounds;
use crate::admin::Admin;
use crate::admin::metrics::{Metrics, MetricsError};
use crate::client::ClientError;
use crate::clock;
use crate::config::{Exporter, Listener, MIB, Settings};
use crate::engine::{Engine, Seed};
use crate::export::courier::Courier;
use crate::export::destination::SetupError;
use crate::export::handover::Handover;
use crate::export::link::Link;
use crate::ledger::{Ledger, LedgerError};
use crate::receive::Receiver;
use crate::server::{Connections, ListenError, Port};
use crate::store::{self, Commits, Directory, Opened, PayloadReader, StoreError, Writing};

const ADMIN_CONNECTIONS_ROOM: usize = 12 * MIB;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error("exporters.{name}: {cause}")]
    Exporter { name: String, cause: SetupError },
    #[error("ledger.handover_tls: {0}")]
    Handover(SetupError),
    #[error("sources.{name}: {cause}")]
    Source { name: String, cause: ClientError },
    #[error(transparent)]
    Storage(#[from] StoreError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error(transparent)]
    Metrics(#[from] MetricsError),
}

pub struct Service {
    pub engine: Engine,
    /// As they are in force.
    settings: Settings,
    receiver: Arc<Receiver>,
    admin: Arc<Admin>,
    grpc: Option<Port>,
    http: Option<Port>,
    admin_port: Port,
    connections: Connections,
    couriers: Vec<Courier>,
    polling: Polling,
    hurry: CancellationToken,
    writing: Option<Writing>,
    rounds: Option<Rounds>,
    handover: Option<Handover>,
    /// They run until the service is dropped.
    tasks: JoinSet<()>,
}

pub fn random_seed() -> Seed {
    Seed { replica: rand::random(), shards: rand::random() }
}

pub fn link(exporter: &Exporter) -> Result<Link, StartError> {
    Link::new(exporter).map_err(|cause| StartError::Exporter { name: exporter.name.clone(), cause })
}

async fn bind(key: &'static str, listener: Option<&Listener>) -> Result<Option<Port>, ListenError> {
    let Some(listener) = listener else { return Ok(None) };
    Port::bind(key, &listener.endpoint, listener.tls.as_ref()).await.map(Some)
}

impl Service {
    /// Everything that can fail is done before any request is taken.
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        let Some(storage) = &settings.storage else {
            return Self::start_with(Engine::new(&settings, random_seed(), clock::now()), settings).await;
        };
        let directory = Arc::new(Directory::lock(&storage.directory)?);
        let Opened { engine, writer, commits, reader } =
            store::open(directory, &settings, storage, random_seed(), clock::now())?;
        for queue in &engine.queues()[settings.exporters.len()..] {
            let (exporter, spans) = (&*queue.name, queue.deliveries(|deliveries| deliveries.queued_spans));
            tracing::warn!(
                exporter,
                "storage holds {spans} spans for an exporter that is no longer configured; they are kept until one has \
                 that name again"
            );
        }
        let mut service = Self::wire(engine, settings, commits, reader).await?;
        service.writing = Some(writer.start());
        Ok(service)
    }

    /// The engine must have been made from these settings, which have no storage.
    pub async fn start_with(engine: Engine, settings: Settings) -> Result<Self, StartError> {
        Self::wire(engine, settings, Commits::default(), PayloadReader::default()).await
    }

    async fn wire(
        engine: Engine,
        settings: Settings,
        commits: Commits,
        reader: PayloadReader,
    ) -> Result<Self, StartError> {
        let grpc = bind("receivers.otlp.protocols.grpc", settings.receivers.grpc.as_ref()).await?;
        let http = bind("receivers.otlp.protocols.http", settings.receivers.http.as_ref()).await?;
        let admin_port = Port::bind("admin", &settings.admin.endpoint, None).await?;
        let links = settings.exporters.iter().map(link).collect::<Result<Vec<_>, _>>()?;
        let pollers = polling::pollers(&settings)?;
        let ledger = settings.ledger.as_ref().zip(engine.member());
        let ledger = ledger.map(|(ledger, member)| Ledger::new(ledger, member, commits.clone())).transpose()?;
        let handover = settings.ledger.as_ref().and_then(|ledger| ledger.handover.as_ref()).zip(engine.member());
        let handover = handover.map(|(handover, member)| Handover::new(handover, member, reader.clone()));
        let handover = handover.transpose().map_err(StartError::Handover)?;
        let ports = [("grpc", &grpc), ("http/protobuf", &http)];
        let urls = ports.into_iter().filter_map(|(protocol, port)| Some((protocol.into(), port.as_ref()?.url())));
        let metrics = Metrics::new(engine.observer(), settings.telemetry.as_ref())?;
        let admin = Arc::new(Admin::new(engine.observer(), commits.clone(), urls.collect(), metrics));

        let hurry = CancellationToken::new();
        let courier = |(place, (exporter, link)): (usize, (&Exporter, Link))| {
            let storage = (commits.clone(), reader.clone());
            Courier::start(engine.outlet(place), storage, exporter.route.forward_headers, link, hurry.clone())
        };
        let mut service = Self {
            couriers: settings.exporters.iter().zip(links).enumerate().map(courier).collect(),
            receiver: Arc::new(Receiver::new(engine.intake(), commits.clone(), &settings.receivers)),
            connections: Connections::new(engine.shares().usable / 2, engine.meters().connections.clone()).on_refusal(
                {
                    let intake = engine.intake();
                    move |cause, why| intake.note_closed_connection(cause, why, clock::now())
                },
            ),
            polling: Polling::start(pollers, &engine),
            tasks: JoinSet::new(),
            rounds: ledger.map(Rounds::start),
            handover,
            engine,
            settings,
            admin,
            grpc,
            http,
            admin_port,
            hurry,
            writing: None,
        };
        upkeep::start(&service.engine, &mut service.tasks);
        service.listen();
        Ok(service)
    }

    fn listen(&mut self) {
        let receivers = &self.settings.receivers;
        if let (Some(port), Some(&Listener { max_request_size, max_connection_age, .. })) =
            (&mut self.grpc, receivers.grpc.as_ref())
        {
            let receiver = self.receiver.clone();
            port.serve(&self.connections.ending_after(max_connection_age), move |request| {
                receiver.clone().grpc(request, max_request_size)
            });
        }
        if let (Some(port), Some(&Listener { max_request_size, max_connection_age, .. })) =
            (&mut self.http, receivers.http.as_ref())
        {
            let receiver = self.receiver.clone();
            port.serve(&self.connections.ending_after(max_connection_age), move |request| {
                receiver.clone().http(request, max_request_size)
            });
        }
        let (admin, connections) = (self.admin.clone(), Connections::new(ADMIN_CONNECTIONS_ROOM, Default::default()));
        admin.tokens.set(&self.settings.admin.bearer_tokens);
        admin.senders_need_token.store(!self.settings.receivers.bearer_tokens.is_empty(), Relaxed);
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
