//! Finds the cluster's leaders, and keeps a link to each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{BoxStream, FuturesUnordered};
use futures::{StreamExt, TryStreamExt};
use taograph_model::{Error, Result};
use taograph_proto::peer::peer_service_client::PeerServiceClient;
use taograph_proto::peer::{
    self, LinkRequest, Message, NodeId, NodeReport, Request, Response, Welcome,
};
use taograph_server::{Inbox, Link};
use tokio::sync::{SetOnce, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::metadata::MetadataValue;

use crate::node::Node;
use crate::{Config, following, reconcile};

/// A new attempt starts this often while older ones hang, so that a healed network is found at once.
const REDIAL: Duration = Duration::from_millis(200);
const DIAL_TIMEOUT: Duration = Duration::from_secs(4);

type LeaderInbox = Inbox<BoxStream<'static, Result<prost::bytes::Bytes, tonic::Status>>>;

/// A live link to the leader that advertises `address`.
#[derive(Clone)]
pub(crate) struct Route {
    pub address: String,
    pub link: Arc<Link>,
}

impl PartialEq for Route {
    fn eq(&self, other: &Route) -> bool {
        Arc::ptr_eq(&self.link, &other.link)
    }
}

/// What this follower knows of the leaders.
#[derive(Default)]
pub(crate) struct View {
    /// Those that hold a lease, by the latest word of any of them.
    pub leaders: Vec<String>,
    /// In the order of their addresses.
    pub routes: Vec<Route>,
    /// For each address that has been dialled, the one that the leader there advertises.
    identities: BTreeMap<String, String>,
}

pub(crate) struct Upstream {
    pub config: Config,
    pub id: NodeId,
    /// Where this follower listens.
    pub address: String,
    /// Set by the first leader that answers.
    pub node: SetOnce<Arc<Node>>,
    pub ready: SetOnce<()>,
    pub view: watch::Sender<View>,
    /// Cancelled to take no new calls.
    pub leaving: CancellationToken,
    /// Cancelled to end every task.
    pub stopped: CancellationToken,
}

impl Upstream {
    pub fn start(config: Config, address: String) -> Arc<Upstream> {
        let stopped = CancellationToken::new();
        let upstream = Arc::new(Upstream {
            config,
            id: NodeId(rand::random()),
            address,
            node: SetOnce::new(),
            ready: SetOnce::new(),
            view: watch::Sender::default(),
            leaving: stopped.child_token(),
            stopped,
        });
        upstream.spawn(upstream.clone().dial_all());
        upstream
    }

    /// Runs `task` in the background until the follower stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(task));
    }

    /// The node, as soon as a leader has been found.
    pub async fn node_by(&self, deadline: Instant) -> Result<&Arc<Node>> {
        if let Some(node) = self.node.get() {
            return Ok(node);
        }
        timeout_at(deadline, self.node.wait()).await.map_err(|_| {
            let leaders = self.config.leaders.join(", ");
            Error::unavailable(format!("this follower has not reached a leader yet, at {leaders}"))
        })
    }

    /// Dials the configured leaders, and each other one that holds a lease or still has a link.
    async fn dial_all(self: Arc<Self>) {
        let (mut view, mut dialers) = (self.view.subscribe(), BTreeMap::new());
        loop {
            let wanted: BTreeSet<String> = {
                let view = view.borrow_and_update();
                let seeds = self.config.leaders.iter();
                let reached: Vec<_> =
                    seeds.clone().filter_map(|seed| view.identities.get(seed)).collect();
                let known =
                    view.leaders.iter().chain(view.routes.iter().map(|route| &route.address));
                seeds.chain(known.filter(|leader| !reached.contains(leader))).cloned().collect()
            };
            dialers.retain(|address, _| wanted.contains(address));
            for address in wanted {
                let dial = self.clone().keep_link(address.clone());
                dialers
                    .entry(address)
                    .or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(dial)));
            }
            let _ = view.changed().await;
        }
    }

    async fn keep_link(self: Arc<Self>, address: String) {
        loop {
            let (link, inbox, welcome) = self.connect(&address).await;
            let cause = self.run_link(&address, link, inbox, welcome).await;
            if !self.leaving.is_cancelled() {
                tracing::info!(leader = address, cause, "lost the link to a leader");
            }
            sleep(REDIAL / 4).await;
        }
    }

    async fn connect(&self, address: &str) -> (Arc<Link>, LeaderInbox, Welcome) {
        let via = self.config.via.iter().find(|(advertised, _)| advertised == address);
        let dialled = via.map_or(address, |(_, instead)| instead);
        let (mut attempts, mut ticks) = (FuturesUnordered::new(), interval(REDIAL));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut next_warning = Instant::now() + Duration::from_secs(1);
        loop {
            let attempt = tokio::select! {
                _ = ticks.tick() => {
                    attempts.push(timeout(DIAL_TIMEOUT, self.dial(dialled)));
                    continue;
                }
                Some(attempt) = attempts.next() => attempt,
            };
            match attempt.unwrap_or_else(|_| Err("no answer".to_owned())) {
                Ok(connected) => return connected,
                Err(cause) if Instant::now() > next_warning => {
                    next_warning = Instant::now() + Duration::from_mins(1);
                    tracing::warn!(leader = dialled, cause, "waiting for a leader");
                }
                Err(_) => {}
            }
        }
    }

    async fn dial(&self, address: &str) -> Result<(Arc<Link>, LeaderInbox, Welcome), String> {
        let channel = async { taograph_server::endpoint(address)?.connect().await }.await.map_err(
            |error| {
                let causes =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
                causes.last().map(ToString::to_string).unwrap_or_default()
            },
        )?;
        let (link, chunks) = Link::open();
        link.send(&Message::Hello { node: self.id, address: self.address.clone() });
        let mut request = tonic::Request::new(chunks.map(|bytes| LinkRequest { bytes }));
        request
            .metadata_mut()
            .insert(peer::VERSION_HEADER, MetadataValue::from_static(peer::VERSION));
        let frames = PeerServiceClient::new(channel).link(request).await.map_err(|status| {
            match status.code() {
                tonic::Code::Unimplemented => "what listens there is not a leader".to_owned(),
                _ => status.message().to_owned(),
            }
        })?;
        let mut inbox =
            Inbox::new(link.clone(), frames.into_inner().map_ok(|frame| frame.bytes).boxed());
        match inbox.next().await? {
            Message::Welcome(welcome)
                if self.node.get().is_none_or(|node| *node.layout() == *welcome.layout) =>
            {
                Ok((link, inbox, welcome))
            }
            _ => {
                Err("it leads another cluster, or other shards: restart this follower to join them"
                    .into())
            }
        }
    }

    /// Handles what a leader sends, and returns why it has stopped.
    async fn run_link(
        self: &Arc<Self>,
        dialled: &str,
        link: Arc<Link>,
        mut inbox: LeaderInbox,
        welcome: Welcome,
    ) -> String {
        let Some(node) = self.join(&welcome) else { return "it leads another cluster".to_owned() };
        node.schema.store(welcome.schema);
        let route = Route { address: welcome.address, link: link.clone() };
        self.view.send_modify(|view| {
            view.identities.insert(dialled.to_owned(), route.address.clone());
            view.leaders = welcome.leaders;
            view.routes.push(route.clone());
            view.routes.sort_by(|a, b| a.address.cmp(&b.address));
        });
        let _listed = Listed(self, route);

        loop {
            match inbox.next().await {
                Ok(Message::Record { shard, stream, record }) => {
                    node.take_record(shard, stream, record)
                }
                Ok(Message::Restart { shard, stream, position }) => {
                    node.take_restart(shard, stream, position)
                }
                Ok(Message::Schema(schema)) => node.schema.store(schema),
                Ok(Message::Leaders(leaders)) => {
                    self.view.send_if_modified(|view| {
                        std::mem::replace(&mut view.leaders, leaders) != view.leaders
                    });
                }
                Ok(Message::Call { tag, request }) => {
                    let (upstream, node, answering) = (self.clone(), node.clone(), link.clone());
                    link.spawn(async move {
                        answering.reply(tag, upstream.answer(&node, request).await).await
                    });
                }
                Ok(_) => return "it broke the protocol".to_owned(),
                Err(cause) => return cause,
            }
        }
    }

    /// The node, if it is of the cluster that `welcome` describes. The first welcome creates it.
    fn join(self: &Arc<Self>, welcome: &Welcome) -> Option<&Arc<Node>> {
        if !self.node.initialized() {
            let node = Arc::new(Node::new(welcome, self.config.cache_size));
            if self.node.set(node.clone()).is_ok() {
                for shard in node.layout().shards() {
                    self.spawn(following::follow(node.clone(), self.view.subscribe(), shard));
                }
                if let Some(period) = self.config.reconcile_every {
                    self.spawn(reconcile::sweep_every(node, period));
                }
            }
        }
        self.node.get().filter(|node| *node.layout() == *welcome.layout)
    }

    async fn answer(&self, node: &Arc<Node>, request: Request) -> Result<Response> {
        match request {
            Request::Status => Ok(Response::Status(vec![NodeReport {
                node: Some(self.id),
                status: node.status(&self.address),
            }])),
            Request::Sweep { step, dry_run, .. } => {
                Ok(Response::Sweep(node.sweep(step, dry_run).await?))
            }
            _ => Err(Error::internal("only a leader can answer that")),
        }
    }
}

/// Keeps a route in the view for as long as its link is read.
struct Listed<'a>(&'a Upstream, Route);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.view.send_modify(|view| view.routes.retain(|route| *route != self.1));
    }
}
