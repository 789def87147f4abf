//! A write in flight is never taken for drift.

use std::cell::Cell;
use std::ops::Range;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use taograph_client::{AddAssoc, DeleteAssoc};
use taograph_lab::{Dialect, Server, wait_until};
use tokio::time::timeout;

use crate::graph::{Graph, TYPES, assert_everywhere};
use crate::rig::{Rig, sharded, size};

const HOT: Range<i64> = 0..8;

/// Runs `task` while eight writers change a few keys that every cache holds.
async fn under_writes(rig: &Rig, task: impl Future<Output = Result<()>>) -> Result<u64> {
    let (done, writes) = (Cell::new(false), Cell::new(0));
    let write = async |seed: usize| {
        let (mut random, client) = (StdRng::seed_from_u64(seed as u64), &rig.followers[seed % 2]);
        while !done.get() {
            let (id1, id2, n) = (random.random_range(HOT), random.random_range(HOT), writes.get());
            let atype = TYPES[random.random_range(0..TYPES.len())];
            match random.random_range(0..5) {
                0 => _ = client.update_object(id1).set([("n", n as i64)]).await?,
                1 | 2 => _ = client.delete_assoc(id1, atype, id2).await?,
                _ => _ = client.add_assoc(id1, atype, id2).fields([("n", n as i64)]).await?,
            }
            writes.set(writes.get() + 1);
            client.get_object(id2).await?;
            client.count_assocs(id2, atype).await?;
        }
        anyhow::Ok(())
    };
    let task = async {
        task.await?;
        done.set(true);
        Ok(())
    };
    tokio::try_join!(try_join_all((0..8).map(write)), task)?;
    Ok(writes.get())
}

#[tokio::test]
async fn under_writes_only_real_drift_is_repaired() -> Result<()> {
    for server in Server::for_tests()? {
        let rig = Rig::on_two_databases(&server, sharded(&server)).await?;
        for id in HOT {
            rig.client.add_object("user", [("n", 0)]).id(id).await?;
        }
        let rounds = size(6, 200);
        let sweep = async {
            for _ in 0..rounds {
                let run = rig.reconcile(false).await?;
                assert_eq!((run.differed(), run.healed()), (0, 0), "on {server}: {run:#?}");
            }
            Ok(())
        };
        let writes = under_writes(&rig, sweep).await?;
        println!("{server}: no repair in {rounds} runs of reconcile, under {writes} writes");

        // Each of these rows puts the count of a busy list out, and lacks its inverse.
        let likes = rig.number("likes").await?;
        for id in HOT {
            let row = format!("({id}, {likes}, {}, 0, 0, '{{\"n\":0}}')", HOT.end + id / 2);
            let database = &rig.databases[rig.database_of(id)];
            database.execute(&format!("INSERT INTO tao_assocs VALUES {row}")).await?;
        }
        under_writes(&rig, async { rig.reconcile(false).await.map(drop) }).await?;
        assert_eq!(rig.reconcile(true).await?.differed(), 0, "on {server}");
        assert_everywhere(&rig, 0..2 * HOT.end, &Graph::stored(&rig).await?.healed()).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_stalled_outbox_is_not_drift() -> Result<()> {
    for server in Server::for_tests()? {
        let rig = Rig::on_two_databases(&server, sharded(&server)).await?;
        let (home, far) = (0, 1);
        assert_eq!([home, far].map(|id| rig.database_of(id)), [0, 1]);
        for (id1, id2) in [(home, far), (far, home)] {
            rig.client.add_assoc(id1, "follows", id2).await?;
        }

        // The far database refuses every commit, and still answers reads.
        let head = rig.databases[1].integer("SELECT max(position) FROM tao_shards").await?;
        let (stall, release) = match server.dialect() {
            Dialect::Sqlite => (
                "CREATE TRIGGER stall BEFORE INSERT ON tao_log BEGIN SELECT RAISE(ABORT, 'no'); END"
                    .to_owned(),
                "DROP TRIGGER stall",
            ),
            _ => (
                format!("ALTER TABLE tao_shards ADD CONSTRAINT stall CHECK (position <= {head})"),
                "ALTER TABLE tao_shards DROP CONSTRAINT stall",
            ),
        };
        rig.databases[1].execute(&stall).await?;

        // Half done, these look like missing inverses, orphaned ones, and a broken symmetric pair.
        let write = rig.client.write([
            AddAssoc::new(home, "likes", far).into(),
            AddAssoc::new(far, "likes", home).into(),
            AddAssoc::new(home, "friend", far).into(),
            DeleteAssoc::new(home, "follows", far).into(),
            DeleteAssoc::new(far, "follows", home).into(),
        ]);
        let sweep = async {
            let rows = || rig.databases[0].integer("SELECT count(*) FROM tao_assocs");
            wait_until("the home has committed", || async { Ok(rows().await? == 3) }).await?;
            let mut run = pin!(rig.reconcile(false));
            let early = timeout(Duration::from_secs(1), &mut run).await;
            assert!(early.is_err(), "on {server}, it did not wait for the outbox: {early:#?}");
            rig.databases[1].execute(release).await?;
            run.await
        };
        let (_, run) = tokio::try_join!(async { Ok(write.await?) }, sweep)?;
        assert_eq!((run.differed(), run.healed()), (0, 0), "on {server}: {run:#?}");
        for id in [home, far] {
            let types = ["likes", "liked_by", "friend", "follows", "followed_by"];
            let counts = types.map(|atype| rig.client.count_assocs(id, atype).into_future());
            assert_eq!(try_join_all(counts).await?, [1, 1, 1, 0, 0], "on {server}");
        }
    }
    Ok(())
}
