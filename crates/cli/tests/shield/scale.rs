//! The sweep of a large table: its memory, and what it costs readers.

use std::time::Duration;

use anyhow::Result;
use futures::TryStreamExt;
use taograph_client::Sweep;
use taograph_lab::{Cluster, Dialect, Server};
use tokio::time::{Instant, sleep};

use crate::rig::{Rig, existing, is_full, numbers, size};

const MIB: u64 = 1 << 20;
const HOT_IDS: i64 = 10_000;
const ROUNDS: usize = 7;
const SPAN: Duration = Duration::from_secs(6);

/// Loads `rows` rows: lists of ten likes, with their inverses and counts.
async fn load(rig: &Rig, rows: i64) -> Result<()> {
    let (likes, liked_by) = (rig.number("likes").await?, rig.number("liked_by").await?);
    let (users, insert) = (rows / 20, "INSERT INTO tao_assocs (id1, atype, id2)");
    for first in (0..users).step_by(10_000) {
        let some = numbers(first..users.min(first + 10_000));
        let ten = numbers(0..10).replace(" AS n ", " AS k ").replace("numbers", "ten");
        rig.sql(&format!(
            "{insert} SELECT n, {likes}, (n + k * 97) % {users} FROM {some}, {ten} ORDER BY n;
             {insert} SELECT n, {liked_by}, (n + {users} - k * 97) % {users} FROM {some}, {ten} ORDER BY n;
             INSERT INTO tao_counts SELECT n, {likes}, 10 FROM {some};
             INSERT INTO tao_counts SELECT n, {liked_by}, 10 FROM {some}"
        ))
        .await?;
    }
    Ok(())
}

/// Sweeps at full speed, and checks that the leader's memory levels off in the first quarter.
async fn sweep(rig: &Rig, rows: u64) -> Result<()> {
    let (started, leader) = (Instant::now(), rig.cluster.leaders[0].process());
    let mut reports = rig.client.reconcile(true).await?;
    let (mut edges, mut lists, mut early, mut peak) = (0, 0, 0, 0);
    while let Some(report) = reports.try_next().await? {
        assert!(report.differed == 0 && report.error.is_none(), "{report:?}");
        peak = leader.resident_memory()?.max(peak);
        early = if edges < rows / 4 { peak } else { early };
        match report.sweep {
            Sweep::Inverses => edges += report.checked,
            Sweep::Counts => lists += report.checked,
            _ => {}
        }
    }
    println!(
        "{rows} rows in {:.1?}, {:.1?} of it leader CPU; {} MiB at a quarter, {} MiB at most",
        started.elapsed(),
        leader.cpu_time()?,
        early / MIB,
        peak / MIB,
    );
    assert_eq!((edges, lists), (rows, rows / 10));
    assert!(peak < early + 24 * MIB);
    Ok(())
}

/// The CPU seconds of every node, and of their sessions on a Postgres on this machine.
async fn cpu_seconds(rig: &Rig) -> Result<f64> {
    let mut seconds = 0.0;
    for node in rig.cluster.nodes() {
        seconds += node.process().cpu_time()?.as_secs_f64();
    }
    if rig.databases[0].dialect() == Dialect::Postgres {
        let sessions = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() \
                        AND backend_type = 'client backend' AND pid <> pg_backend_pid()";
        for pid in rig.databases[0].query(sessions).await?.concat() {
            let times = std::fs::read_to_string(format!("/proc/{pid}/schedstat"))?;
            seconds += times.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9;
        }
    }
    Ok(seconds)
}

/// The CPU seconds used in a second with no readers, and then the reads answered in a second.
async fn measure(rig: &Rig) -> Result<[f64; 2]> {
    existing(&rig.client, 0..HOT_IDS).await?;
    sleep(Duration::from_secs(1)).await;
    let (started, before) = (Instant::now(), cpu_seconds(rig).await?);
    sleep(SPAN).await;
    let cpu = (cpu_seconds(rig).await? - before) / started.elapsed().as_secs_f64();
    let (started, mut reads) = (Instant::now(), 0);
    while started.elapsed() < SPAN {
        existing(&rig.client, 0..HOT_IDS).await?;
        reads += HOT_IDS;
    }
    Ok([cpu, reads as f64 / started.elapsed().as_secs_f64()])
}

/// Alternates between no sweeps and all of them without a pause, and prints what that changes.
async fn compare(mut rig: Rig) -> Result<()> {
    let mut runs = [("off", Vec::new()), ("1s", Vec::new())];
    for _ in 0..ROUNDS {
        for (every, figures) in &mut runs {
            let flags = [format!("--reconcile-every={every}")];
            let cluster = Cluster::builder().leader_flags(&flags).follower_flags(&flags);
            rig = rig.replace(cluster.leader_flags(["--absent-ttl=1h"])).await?;
            figures.push(measure(&rig).await?);
        }
    }
    for (every, figures) in runs {
        let [cpu, reads] = [0, 1].map(|index| {
            let mut sorted: Vec<f64> = figures.iter().map(|figure| figure[index]).collect();
            sorted.sort_by(f64::total_cmp);
            [sorted[0], sorted[ROUNDS / 2], sorted[ROUNDS - 1]]
        });
        println!("sweeps {every}: least, median, most CPU s/s {cpu:.3?}, reads/s {reads:.0?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_large_table_is_swept_in_constant_memory() -> Result<()> {
    let (rows, servers) = (size(24_000, 10_000_000), Server::for_tests()?);
    // The full size takes minutes on each, so SQLite runs it only if it is alone.
    for server in servers.iter().skip(usize::from(is_full() && servers.len() > 1)) {
        println!("on {server}");
        let rig =
            Rig::start(server, Cluster::builder().leader_flags(["--reconcile-every=off"])).await?;
        load(&rig, rows).await?;
        sweep(&rig, rows as u64).await?;
        if is_full() {
            compare(rig).await?;
        }
    }
    Ok(())
}
