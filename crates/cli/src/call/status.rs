//! `taograph status`

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use indicatif::HumanCount;
use serde_json::{Value as Json, json};
use taograph_client::{Error, NodeStatus, ReplicaStatus, ShardStatus, Status as Cluster};

use super::Connection;
use crate::output::table;

/// Show the shards, their leaders and positions, and each node's lag, hit rate and memory
///
/// Exits with code 5 if a shard has no leader, or a leader does not answer.
#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    connection: Connection,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let cluster = self.connection.open().await?.status().await?;
        self.connection.print(&to_words(&cluster), &to_json(&cluster))?;

        let silent = cluster.unreachable_leaders.iter().map(|at| format!("leader {at} is silent"));
        let orphans = cluster.shards.iter().filter(|shard| shard.leader.is_empty());
        let orphans = orphans.map(|shard| format!("shard {} has no leader", shard.shard));
        let troubles: Vec<String> = silent.chain(orphans).collect();
        if troubles.is_empty() {
            return Ok(());
        }
        Err(Error::unavailable(troubles.join("; ")).into())
    }
}

fn to_words(cluster: &Cluster) -> String {
    let shard = |ShardStatus { shard, database, leader, position }: &ShardStatus| {
        let leader = if leader.is_empty() { "none" } else { leader };
        [shard.to_string(), database.to_string(), leader.to_owned(), position.to_string()]
    };
    let leader = |node: &NodeStatus| {
        let outbox = node.replicas.iter().map(|replica| replica.outbox).sum();
        node_row(node, HumanCount(outbox).to_string())
    };
    let follower = |node: &NodeStatus| {
        let lag = node.replicas.iter().filter_map(|replica| replica.staleness).max();
        node_row(node, lag.map_or("-".to_owned(), |lag| format!("<= {} ms", lag.as_millis() + 1)))
    };
    let headings =
        |tier, backlog| [tier, "shards", backlog, "reads", "hit rate", "entries", "memory"];
    [
        format!("Cluster {}", cluster.cluster_id),
        table(["shard", "database", "leader", "position"], cluster.shards.iter().map(shard)),
        table(headings("leader", "outbox"), cluster.leaders.iter().map(leader)),
        table(headings("follower", "lag"), cluster.followers.iter().map(follower)),
    ]
    .join("\n\n")
}

fn node_row(node: &NodeStatus, backlog: String) -> [String; 7] {
    let reads = node.hits + node.misses;
    let hit_rate = match reads {
        0 => "-".to_owned(),
        _ => format!("{:.1}%", 100.0 * node.hits as f64 / reads as f64),
    };
    [
        node.address.clone(),
        node.replicas.len().to_string(),
        backlog,
        HumanCount(reads).to_string(),
        hit_rate,
        HumanCount(node.entries).to_string(),
        format!("{} of {}", ByteSize(node.bytes), ByteSize(node.capacity)),
    ]
}

fn to_json(cluster: &Cluster) -> Json {
    let shard = |ShardStatus { shard, database, leader, position }: &ShardStatus| {
        let leader = Some(leader).filter(|leader| !leader.is_empty());
        json!({"shard": shard, "database": database, "leader": leader, "position": position})
    };
    let replica = |ReplicaStatus { shard, position, staleness, outbox }: &ReplicaStatus| {
        let staleness = staleness.map(|staleness| staleness.as_micros() as f64 / 1000.0);
        json!({"shard": shard, "position": position, "staleness_ms": staleness, "outbox": outbox})
    };
    let node = |node: &NodeStatus| {
        json!({
            "address": node.address,
            "hits": node.hits,
            "misses": node.misses,
            "fills": node.fills,
            "evictions": node.evictions,
            "entries": node.entries,
            "bytes": node.bytes,
            "capacity": node.capacity,
            "replicas": node.replicas.iter().map(replica).collect::<Json>(),
        })
    };
    json!({
        "cluster_id": cluster.cluster_id,
        "shards": cluster.shards.iter().map(shard).collect::<Json>(),
        "leaders": cluster.leaders.iter().map(node).collect::<Json>(),
        "followers": cluster.followers.iter().map(node).collect::<Json>(),
        "unreachable_leaders": cluster.unreachable_leaders,
    })
}
