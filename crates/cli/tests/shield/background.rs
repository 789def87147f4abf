//! The sweeps that nobody starts.

use anyhow::Result;
use taograph_lab::{Cluster, ClusterBuilder, Server, wait_until};

use crate::graph::Graph;
use crate::rig::{Rig, numbers};

const OFTEN: [&str; 2] = ["--reconcile-every=100ms", "--cache-size=16MiB"];

fn swept() -> ClusterBuilder {
    Cluster::builder().leader_flags(OFTEN)
}

#[tokio::test]
async fn a_leader_heals_inverses_counts_and_caches() -> Result<()> {
    let rig = Rig::start(&Server::sqlite(), swept().shards(2)).await?;
    rig.client.add_object("user", [("n", 1)]).id(1).await?;
    rig.client.add_assoc(1, "likes", 2).fields([("n", 1)]).await?;
    rig.client.get_object(1).await?;
    rig.client.count_assocs(2, "liked_by").await?;
    rig.sql(
        "UPDATE tao_objects SET data = '{\"n\":2}'; UPDATE tao_assocs SET id2 = 3 WHERE id1 = 1; \
             UPDATE tao_counts SET count = 9",
    )
    .await?;
    let expected = Graph::stored(&rig).await?.healed();
    wait_until("the tables are healed", || async { Ok(Graph::stored(&rig).await? == expected) })
        .await?;
    wait_until("the caches are healed", || async {
        Ok(Graph::shown(&rig.followers[0], 1..4).await? == expected)
    })
    .await
}

#[tokio::test]
async fn a_follower_heals_what_it_holds_in_every_cache() -> Result<()> {
    let rig = Rig::start(&Server::sqlite(), Cluster::builder().follower_flags(OFTEN)).await?;
    rig.client.add_object("user", [("n", 1)]).id(1).await?;
    assert!(rig.client.get_object(1).await?.is_some());
    rig.sql("DELETE FROM tao_objects").await?;
    wait_until("the object is gone", || async { Ok(rig.client.get_object(1).await?.is_none()) })
        .await
}

#[tokio::test]
async fn a_new_leader_goes_on_where_the_last_one_stopped() -> Result<()> {
    let rig = Rig::start(&Server::sqlite(), swept()).await?;
    let (database, leader) = (&rig.databases[0], &rig.cluster.leaders[0]);
    let (viewed, likes) = (rig.number("viewed").await?, rig.number("likes").await?);
    rig.sql(&format!(
        "INSERT INTO tao_assocs (id1, atype, id2) SELECT 10, {viewed}, n FROM {}",
        numbers(0..2_500)
    ))
    .await?;
    let is_under_way = || async {
        let cursor = "SELECT count(*) FROM tao_meta WHERE name = 'sweep_inverses' AND value <> ''";
        Ok(database.integer(cursor).await? == 1)
    };
    loop {
        wait_until("a sweep is under way", is_under_way).await?;
        leader.kill().await?;
        if is_under_way().await? {
            break;
        }
        leader.restart().await?;
    }

    // A sweep from the start would meet 1 first. Versions tell the order of the repairs.
    let rows = format!("(1, {likes}, 2), (20, {likes}, 2)");
    rig.sql(&format!("INSERT INTO tao_assocs (id1, atype, id2) VALUES {rows}")).await?;
    leader.restart().await?;
    let repaired =
        || database.query("SELECT id2 FROM tao_assocs WHERE id1 = 2 ORDER BY version, id2");
    wait_until("both have inverses", || async { Ok(repaired().await?.len() == 2) }).await?;
    assert_eq!(repaired().await?.concat(), ["20", "1"]);
    Ok(())
}
