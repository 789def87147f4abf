//! A cluster on scratch databases, with a client of each follower.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use taograph_client::{Answer, Client, GetObject, NodeStatus, SweepProgress};
use taograph_lab::{Cluster, ClusterBuilder, Dialect, Scratch, Server, wait_until};
use taograph_model::{ClusterId, Id, Layout};

/// Long enough for any one call on a machine that is busy compiling.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn is_full() -> bool {
    std::env::var_os("TAOGRAPH_TEST_FULL").is_some_and(|value| value == "1")
}

pub fn size<T>(small: T, full: T) -> T {
    if is_full() { full } else { small }
}

/// The first database server that the tests were given, or else SQLite.
pub fn any_server() -> Result<Server> {
    Ok(Server::for_tests()?.into_iter().nth(1).unwrap_or_else(Server::sqlite))
}

/// Four shards and two followers, with two leaders where the database serves several processes.
pub fn sharded(server: &Server) -> ClusterBuilder {
    let leaders = if server.dialect() == Dialect::Sqlite { 1 } else { 2 };
    let cluster = Cluster::builder().shards(4).leaders(leaders).followers(2);
    let small = "--cache-size=32MiB";
    cluster.leader_flags([small, "--absent-ttl=1h"]).follower_flags([small])
}

/// A table for a `FROM` clause, whose column `n` runs through `range` in any dialect.
pub fn numbers(range: Range<i64>) -> String {
    let count = range.end - range.start;
    let digits: Vec<_> = (0..10).map(|digit| format!("SELECT {digit} AS d")).collect();
    let places = 0..=(count - 1).max(1).ilog10();
    let terms: Vec<_> = places.clone().map(|at| format!("{} * t{at}.d", 10_i64.pow(at))).collect();
    let tables: Vec<_> =
        places.map(|at| format!("({}) t{at}", digits.join(" UNION ALL "))).collect();
    let (sum, tables) = (terms.join(" + "), tables.join(", "));
    format!("(SELECT {} + {sum} AS n FROM {tables} WHERE {sum} < {count}) numbers", range.start)
}

pub struct Rig {
    /// Carries a token, and uses every follower.
    pub client: Client,
    /// Each sees what one follower holds.
    pub followers: Vec<Client>,
    pub cluster: Cluster,
    pub databases: Vec<Scratch>,
}

/// The reports of one `reconcile`.
#[derive(Debug)]
pub struct Reconciled(pub Vec<SweepProgress>);

impl Reconciled {
    pub fn differed(&self) -> u64 {
        self.0.iter().map(|report| report.differed).sum()
    }

    pub fn healed(&self) -> u64 {
        self.0.iter().map(|report| report.healed).sum()
    }
}

impl Rig {
    pub async fn start(server: &Server, cluster: ClusterBuilder) -> Result<Rig> {
        Rig::on(vec![server.scratch().await?], cluster).await
    }

    pub async fn on_two_databases(server: &Server, cluster: ClusterBuilder) -> Result<Rig> {
        Rig::on(vec![server.scratch().await?, server.scratch().await?], cluster).await
    }

    async fn on(databases: Vec<Scratch>, cluster: ClusterBuilder) -> Result<Rig> {
        let cluster = databases.iter().map(Scratch::url).fold(cluster, ClusterBuilder::database);
        let cluster = cluster.binary(env!("CARGO_BIN_EXE_taograph")).start().await?;
        let addresses = || cluster.followers.iter().map(|follower| follower.address());
        let client = Client::connect(addresses()).await?.with_timeout(PATIENCE);
        let followers = try_join_all(addresses().map(Client::pinned)).await?;
        let followers = followers.iter().map(|client| client.with_timeout(PATIENCE)).collect();
        Ok(Rig { client, followers, cluster, databases })
    }

    /// Another cluster on the same databases, in place of this one.
    pub async fn replace(self, cluster: ClusterBuilder) -> Result<Rig> {
        for node in self.cluster.nodes() {
            node.terminate().await?;
        }
        Rig::on(self.databases, cluster).await
    }

    pub async fn sql(&self, statements: &str) -> Result<()> {
        self.databases[0].execute(statements).await
    }

    /// The number that stands for a type in the tables.
    pub async fn number(&self, name: &str) -> Result<i64> {
        self.databases[0]
            .integer(&format!("SELECT number FROM tao_types WHERE name = '{name}'"))
            .await
    }

    /// Which database holds the rows of `id`, in a [`sharded`] cluster.
    pub fn database_of(&self, id: i64) -> usize {
        let layout = Layout::even(ClusterId(0), 4, self.databases.len()).expect("4 shards will do");
        layout.database_of(layout.shard_of(Id(id)))
    }

    /// Empties the leaders' caches. The followers keep theirs.
    pub async fn restart_leaders(&self) -> Result<()> {
        try_join_all(self.cluster.leaders.iter().map(|leader| leader.restart())).await?;
        self.all_linked().await
    }

    async fn all_linked(&self) -> Result<()> {
        wait_until("every node answers", || async {
            let status = self.followers[0].status().await?;
            Ok(status.leaders.len() + status.followers.len() == self.cluster.nodes().count())
        })
        .await
    }

    pub async fn follower_status(&self, index: usize) -> Result<NodeStatus> {
        Ok(self.followers[index].local_status().await?.followers.remove(0))
    }

    /// The leaders that follower `index` reaches, once it reaches one.
    pub async fn leaders_of(&self, index: usize) -> Result<Vec<NodeStatus>> {
        let status = || self.followers[index].status();
        loop {
            wait_until("a leader answers", || async { Ok(!status().await?.leaders.is_empty()) })
                .await?;
            let leaders = status().await?.leaders;
            if !leaders.is_empty() {
                return Ok(leaders);
            }
        }
    }

    /// The reads that the first follower's leader has sent to the database.
    pub async fn database_reads(&self) -> Result<u64> {
        Ok(self.leaders_of(0).await?.iter().map(|leader| leader.fills).sum())
    }

    pub async fn reconcile(&self, dry_run: bool) -> Result<Reconciled> {
        self.all_linked().await?;
        let reports: Vec<_> = self.followers[0].reconcile(dry_run).await?.try_collect().await?;
        let failed: Vec<_> = reports.iter().filter(|report| report.error.is_some()).collect();
        ensure!(failed.is_empty(), "sweeps stopped short: {failed:#?}");
        Ok(Reconciled(reports))
    }
}

/// How many of `ids` have an object.
pub async fn existing(client: &Client, ids: Range<i64>) -> Result<i64> {
    let count = async |first: i64| {
        let batch = (first..ids.end.min(first + 500)).map(|id| GetObject::new(id).into());
        let mut found = 0;
        for answer in client.read(batch).await? {
            found += i64::from(matches!(answer?, Answer::Object(Some(_))));
        }
        anyhow::Ok(found)
    };
    let counts = stream::iter(ids.clone().step_by(500)).map(count).buffer_unordered(size(2, 8));
    counts.try_fold(0, async |sum, found| Ok(sum + found)).await
}
