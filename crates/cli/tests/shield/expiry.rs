//! The TTL, with every sweep switched off.

use std::time::Duration;

use anyhow::{Result, bail};
use taograph_client::{Client, Fields};
use taograph_lab::{Cluster, ClusterBuilder, Server};
use tokio::time::{Instant, sleep, sleep_until};

use crate::rig::Rig;

const TTL: Duration = Duration::from_secs(2);
const SCHEMA: &str = r#"
    objects = { user = {}, post = { ttl = "2s" } }
    assocs = { saved = {}, viewed = { ttl = "2s" } }
"#;

fn unswept() -> ClusterBuilder {
    let off = ["--reconcile-every=off"];
    Cluster::builder().followers(2).leader_flags(off).follower_flags(off)
}

/// Whether objects 1, 2 and 3 exist, and the lists `saved` and `viewed` of 1 hold the edge to 2.
async fn seen(follower: &Client) -> Result<[bool; 5]> {
    Ok([
        follower.get_object(1).await?.is_some(),
        follower.get_object(2).await?.is_some(),
        follower.get_object(3).await?.is_some(),
        !follower.get_assocs(1, "saved", &[2]).await?.is_empty(),
        !follower.get_assocs(1, "viewed", &[2]).await?.is_empty(),
    ])
}

#[tokio::test]
async fn a_stale_answer_ends_one_ttl_of_its_type_after_the_database_read() -> Result<()> {
    let cluster = unswept().schema(SCHEMA).leader_flags(["--absent-ttl=2s"]);
    let rig = Rig::start(&Server::sqlite(), cluster).await?;
    let (early, late) = (&rig.followers[0], &rig.followers[1]);
    early.add_object("user", Fields::default()).id(1).await?;
    early.add_object("post", Fields::default()).id(2).await?;
    early.add_assoc(1, "saved", 2).await?;
    early.add_assoc(1, "viewed", 2).await?;
    assert_eq!(seen(early).await?, [true, true, false, true, true]);
    let user = rig.number("user").await?;
    rig.sql(&format!(
        "DELETE FROM tao_objects; DELETE FROM tao_assocs;
         INSERT INTO tao_objects (id, otype) VALUES (3, {user})"
    ))
    .await?;
    let changed = Instant::now();

    // Neither a fill from the leader's copy nor an update in place may start the TTL again.
    sleep(TTL / 2).await;
    seen(late).await?;
    early.add_assoc(1, "viewed", 9).await?;
    sleep_until(changed + TTL + Duration::from_millis(2)).await;
    for follower in [late, early] {
        assert_eq!(seen(follower).await?, [true, false, true, true, false]);
    }
    Ok(())
}

#[tokio::test]
async fn a_hot_key_sees_no_miss_across_its_expiry() -> Result<()> {
    // A refresh has a tenth of the TTL to land. A busy machine may need a longer one for that.
    for seconds in [2, 6, 20] {
        let cluster = unswept().leader_flags([format!("--ttl={seconds}s")]);
        let rig = Rig::start(&Server::sqlite(), cluster).await?;
        rig.followers[0].add_object("user", Fields::default()).id(1).await?;
        rig.followers[0].add_assoc(1, "viewed", 2).await?;
        let (end, mut reads) = (Instant::now() + Duration::from_secs(seconds) * 5 / 2, 0);
        while Instant::now() < end {
            assert!(rig.followers[0].get_object(1).await?.is_some());
            assert_eq!(rig.followers[0].count_assocs(1, "viewed").await?, 1);
            reads += 2;
            sleep(Duration::from_millis(5)).await;
        }
        let (misses, fills) = (rig.follower_status(0).await?.misses, rig.database_reads().await?);
        println!("2 keys, TTL {seconds} s: {reads} reads, {misses} misses, {fills} database reads");
        if misses == 2 {
            assert!((6..=10).contains(&fills), "each key is read again once in a TTL: {fills}");
            return Ok(());
        }
    }
    bail!("hot keys missed after their first read");
}
