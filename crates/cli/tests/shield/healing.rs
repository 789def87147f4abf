//! One `reconcile` heals whatever was done in SQL.

use std::ops::Range;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use futures::TryStreamExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use taograph_client::{AddAssoc, AddObject, Mutation};
use taograph_lab::{Cluster, Dialect, Port, Process, Proxy, Server, wait_until};

use crate::graph::{Graph, LONG, LONG_EDGES, TYPES, assert_everywhere};
use crate::rig::{Rig, sharded};

const IDS: Range<i64> = 0..100;

async fn populate(rig: &Rig, random: &mut StdRng) -> Result<()> {
    let mut writes: Vec<Vec<Mutation>> = vec![Vec::new(); rig.databases.len()];
    for id in IDS.filter(|id| id % 5 != 0) {
        writes[rig.database_of(id)].push(AddObject::new("user", [("n", id)]).id(id).into());
    }
    for n in 0..500 {
        let (id1, id2) = (random.random_range(IDS), random.random_range(IDS));
        let atype = TYPES[random.random_range(0..TYPES.len())];
        let home = if atype == "viewed" { id1 } else { id1.min(id2) };
        let add = AddAssoc::new(id1, atype, id2).time(n).fields([("n", n)]);
        writes[rig.database_of(home)].push(add.into());
    }
    let long =
        LONG_EDGES.map(|id2| AddAssoc::new(LONG, "viewed", id2).time(id2).fields([("n", 0)]));
    writes.push(long.map(Mutation::from).collect());
    for write in writes {
        rig.client.write(write).await?;
    }
    Ok(())
}

/// Makes `count` inserts, updates and deletes, each of which changes one row.
async fn tamper(rig: &Rig, random: &mut StdRng, count: i64) -> Result<()> {
    let (mut rows, user) = (Graph::stored(rig).await?, rig.number("user").await?);
    let mut types = Vec::new();
    for name in TYPES {
        types.push((name, rig.number(name).await?));
    }
    let mut scripts = vec!["BEGIN;".to_owned(); rig.databases.len()];
    for n in 1_000..1_000 + count {
        let (mut id1, mut id2) = (random.random_range(IDS), random.random_range(IDS));
        let (&(mut name, mut atype), data) =
            (types.choose(random).unwrap(), format!("'{{\"n\":{n}}}'"));
        let (table, deletes) = (random.random_range(0..10), random.random_bool(0.5));
        if (2..7).contains(&table) {
            (id1, name, id2) = *rows.edges.keys().choose(random).unwrap();
            atype = types.iter().find(|(other, _)| *other == name).unwrap().1;
        }
        let list = format!("WHERE id1 = {id1} AND atype = {atype}");
        let edge = format!("{list} AND id2 = {id2}");
        let statement = match table {
            0..2 if rows.objects.insert(id1, n).is_none() => {
                format!("INSERT INTO tao_objects (id, otype, data) VALUES ({id1}, {user}, {data})")
            }
            0..2 if deletes => {
                rows.objects.remove(&id1);
                format!("DELETE FROM tao_objects WHERE id = {id1}")
            }
            0..2 => format!("UPDATE tao_objects SET data = {data} WHERE id = {id1}"),
            2..9 if rows.edges.insert((id1, name, id2), (n, n)).is_none() => {
                format!("INSERT INTO tao_assocs VALUES ({id1}, {atype}, {id2}, {n}, 0, {data})")
            }
            2..9 if deletes => {
                rows.edges.remove(&(id1, name, id2));
                format!("DELETE FROM tao_assocs {edge}")
            }
            2..9 if n % 2 == 0 => format!("UPDATE tao_assocs SET time = {n} {edge}"),
            2..9 => format!("UPDATE tao_assocs SET data = {data} {edge}"),
            _ if rows.counts.insert((id1, name), n).is_none() => {
                format!("INSERT INTO tao_counts VALUES ({id1}, {atype}, {n})")
            }
            _ if deletes => {
                rows.counts.remove(&(id1, name));
                format!("DELETE FROM tao_counts {list}")
            }
            _ => format!("UPDATE tao_counts SET count = {} {list}", n - 1_500),
        };
        scripts[rig.database_of(id1)] += &format!("{statement};");
    }
    for (database, script) in rig.databases.iter().zip(scripts) {
        database.execute(&format!("{script}COMMIT")).await?;
    }
    Ok(())
}

async fn assert_one_reconcile_heals(rig: &Rig) -> Result<u64> {
    let expected = Graph::stored(rig).await?.healed();
    let run = rig.reconcile(false).await?;
    assert_eq!(run.healed(), run.differed());
    assert_everywhere(rig, IDS, &expected).await?;
    Ok(run.healed())
}

#[tokio::test]
async fn a_thousand_changes_in_sql_and_truncations_are_healed() -> Result<()> {
    for (seed, server) in (0..).zip(Server::for_tests()?) {
        println!("on {server}");
        let rig = Rig::on_two_databases(&server, sharded(&server)).await?;
        let mut random = StdRng::seed_from_u64(seed);
        populate(&rig, &mut random).await?;
        let before = Graph::stored(&rig).await?;
        assert_eq!(rig.reconcile(false).await?.differed(), 0);

        // The upper ids end up held by the first follower alone.
        assert_eq!(Graph::shown(&rig.followers[0], IDS).await?, before);
        rig.restart_leaders().await?;
        Graph::shown(&rig.followers[1], IDS.start..IDS.end / 2).await?;
        tamper(&rig, &mut random, 1_000).await?;

        let tampered = Graph::stored(&rig).await?;
        let dry = rig.reconcile(true).await?;
        assert!(dry.differed() > 500 && dry.healed() == 0, "{dry:#?}");
        assert_eq!(Graph::stored(&rig).await?, tampered);
        assert_eq!(Graph::shown(&rig.followers[0], IDS).await?.differences(&before), [""; 0]);

        println!("{} repairs", assert_one_reconcile_heals(&rig).await?);
        assert_eq!(rig.reconcile(true).await?.differed(), 0);

        let truncate = if server.dialect() == Dialect::Sqlite { "DELETE FROM" } else { "TRUNCATE" };
        let (first, second) = (&rig.databases[0], &rig.databases[1]);
        first.execute(&format!("{truncate} tao_counts; {truncate} tao_objects")).await?;
        second.execute(&format!("{truncate} tao_assocs")).await?;
        assert!(assert_one_reconcile_heals(&rig).await? > 0);
    }
    Ok(())
}

#[tokio::test]
async fn rows_that_make_no_sense_do_not_stop_the_sweeps() -> Result<()> {
    for server in Server::for_tests()? {
        let rig = Rig::start(&server, Cluster::builder()).await?;
        let likes = rig.number("likes").await?;
        let largest = if server.dialect() == Dialect::Sqlite { 70_000 } else { 32_767 };
        rig.sql(&format!(
            "INSERT INTO tao_assocs (id1, atype, id2, data) VALUES (1, -5, 2, '{{}}'),
             (1, {likes}, 2, 'no JSON'), (1, {likes}, 3, '{{}}'), (9, {largest}, 1, '{{}}');
             INSERT INTO tao_counts VALUES (2, -5, 7), (-1, {likes}, 7)"
        ))
        .await?;
        let patience = Duration::from_secs(120);
        tokio::time::timeout(patience, rig.reconcile(false)).await??;
        assert_eq!(rig.client.count_assocs(3, "liked_by").await?, 1, "{server}");

        let left: Vec<_> =
            rig.reconcile(false).await?.0.into_iter().flat_map(|at| at.examples).collect();
        assert_eq!(left, ["the edge 1 likes 2 or its inverse cannot be parsed"], "{server}");
    }
    Ok(())
}

#[tokio::test]
async fn a_follower_that_loses_a_second_link_to_its_leader_is_still_swept() -> Result<()> {
    let rig = Rig::start(&Server::sqlite(), Cluster::builder()).await?;
    let (leader, port) = (rig.cluster.leaders[0].address(), Port::reserve()?);
    let (second, log) = (Proxy::start(&leader).await?, tempfile::NamedTempFile::new()?);
    second.cut();
    let mut command = Command::new(env!("CARGO_BIN_EXE_taograph"));
    command.args(["follower", "--listen", &port.address().to_string(), "--leader", &leader]);
    command.args(["--leader", &second.address().to_string()]);
    let _follower = Process::spawn(command, log.path())?;
    let is_swept = || async {
        let reports: Vec<_> = rig.client.reconcile(true).await?.try_collect().await?;
        Ok(reports.iter().any(|report| report.place == format!("follower {}", port.address())))
    };
    wait_until("the follower has its first link", is_swept).await?;

    // Nothing shows the second link, so this leaves time for the follower to dial it.
    second.heal();
    tokio::time::sleep(Duration::from_secs(1)).await;
    second.cut();
    wait_until("the follower is swept by its first link", is_swept).await
}
