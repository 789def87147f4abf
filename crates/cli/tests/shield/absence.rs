//! A key costs the database one read, whoever asks, and whether or not it exists.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use taograph_client::Fields;
use taograph_lab::{Cluster, Server};

use crate::rig::{Rig, any_server, numbers, size};

async fn two_followers(server: &Server) -> Result<Rig> {
    let cluster = Cluster::builder().followers(2).leader_flags(["--absent-ttl=1h"]);
    Rig::start(server, cluster).await
}

#[tokio::test]
async fn ten_thousand_reads_of_a_missing_id_cost_one_until_a_write_ends_the_absence() -> Result<()>
{
    let rig = two_followers(&Server::sqlite()).await?;
    for round in 0..100 {
        let reads = (0..100).map(|_| rig.followers[round % 2].get_object(7).into_future());
        assert!(try_join_all(reads).await?.iter().all(Option::is_none));
    }
    assert_eq!(rig.database_reads().await?, 1);

    let added = rig.client.add_object("user", Fields::default()).id(7).await?;
    for follower in &rig.followers {
        assert_eq!(
            follower.get_object(7).max_staleness(Duration::ZERO).await?,
            Some(added.clone())
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_thousand_readers_of_a_cold_key_on_two_followers_cost_one_read() -> Result<()> {
    let rig = two_followers(&any_server()?).await?;
    let added = rig.client.add_object("user", [("name", "ada")]).await?;
    rig.client.add_assoc(added.id, "viewed", 1).await?;
    let readers = || rig.followers.iter().cycle().take(1_000);

    let objects = try_join_all(readers().map(|at| at.get_object(added.id).into_future())).await?;
    assert!(objects.iter().all(|object| object.as_ref() == Some(&added)));
    assert_eq!(rig.database_reads().await?, 1);

    let counts = readers().map(|at| at.count_assocs(added.id, "viewed").into_future());
    assert_eq!(try_join_all(counts).await?, [1; 1_000]);
    assert_eq!(rig.database_reads().await?, 2);
    Ok(())
}

#[tokio::test]
async fn one_edge_of_a_long_list_is_a_hit_the_second_time_and_follows_writes() -> Result<()> {
    let (rig, edges) = (two_followers(&any_server()?).await?, size(10_000, 1_000_000));
    let (likes, rows) = (rig.number("likes").await?, numbers(2..2 + edges));
    rig.sql(&format!(
        "INSERT INTO tao_assocs (id1, atype, id2, time) SELECT 1, {likes}, n, n FROM {rows};
         INSERT INTO tao_counts VALUES (1, {likes}, {edges})"
    ))
    .await?;
    let (liked, unliked) = (edges / 2, edges * 2);
    let times = async || {
        let mut times = Vec::new();
        for id2 in [liked, unliked] {
            let id2s = [id2];
            let asked = rig.followers[0].get_assocs(1, "likes", &id2s);
            times.push(asked.max_staleness(Duration::ZERO).await?.first().map(|edge| edge.time));
        }
        anyhow::Ok(times)
    };
    assert_eq!(times().await?, [Some(liked), None]);
    let first_time = rig.follower_status(0).await?;
    assert!(first_time.bytes < 10_000, "the list itself is held: {first_time:?}");
    assert_eq!(times().await?, [Some(liked), None]);

    let writer = &rig.followers[1];
    for time in 0..10 {
        writer.delete_assoc(1, "likes", liked).await?;
        writer.add_assoc(unliked, "liked_by", 1).time(time).await?;
        assert_eq!(times().await?, [None, Some(time)]);
        writer.add_assoc(1, "likes", liked).time(time).await?;
        writer.delete_assoc(1, "likes", unliked).await?;
        assert_eq!(times().await?, [Some(time), None]);
    }
    assert_eq!(rig.followers[0].count_assocs(1, "likes").await?, edges as u64);
    assert_eq!(rig.follower_status(0).await?.fills, first_time.fills);
    println!("{edges} edges: {} fills and {} bytes in all", first_time.fills, first_time.bytes);
    Ok(())
}
