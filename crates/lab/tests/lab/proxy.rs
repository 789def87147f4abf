use std::time::{Duration, Instant};

use anyhow::Result;
use sqlx::{Connection, MySqlConnection, PgConnection};
use taograph_lab::{Dialect, Proxy, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

/// How long we listen to be satisfied that nothing comes.
const SILENCE: Duration = Duration::from_millis(100);

async fn proxy_to_echo() -> Result<Proxy> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let proxy = Proxy::start(&listener.local_addr()?.to_string()).await?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (mut from, mut to) = stream.into_split();
            tokio::spawn(async move { tokio::io::copy(&mut from, &mut to).await });
        }
    });
    Ok(proxy)
}

async fn echo(stream: &mut TcpStream, byte: u8) -> std::io::Result<u8> {
    stream.write_u8(byte).await?;
    stream.read_u8().await
}

async fn connect(proxy: &Proxy) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(proxy.address()).await?;
    stream.set_nodelay(true)?;
    assert_eq!(echo(&mut stream, 1).await?, 1);
    Ok(stream)
}

#[tokio::test]
async fn a_delay_acts_both_ways_and_jitter_keeps_the_order() -> Result<()> {
    let proxy = proxy_to_echo().await?;
    let mut stream = connect(&proxy).await?;
    proxy.delay(Duration::from_millis(30), Duration::from_millis(20));
    let start = Instant::now();
    for byte in 0..100 {
        stream.write_u8(byte).await?;
        tokio::task::yield_now().await;
    }
    for byte in 0..100 {
        assert_eq!(stream.read_u8().await?, byte);
        assert!(start.elapsed() >= Duration::from_millis(60));
    }
    Ok(())
}

#[tokio::test]
async fn a_stall_loses_nothing() -> Result<()> {
    let proxy = proxy_to_echo().await?;
    let mut stream = connect(&proxy).await?;
    proxy.stall();
    assert!(timeout(SILENCE, echo(&mut stream, 2)).await.is_err());
    proxy.heal();
    assert_eq!(stream.read_u8().await?, 2);
    Ok(())
}

#[tokio::test]
async fn a_cut_closes_old_and_new_connections() -> Result<()> {
    let proxy = proxy_to_echo().await?;
    let mut stream = connect(&proxy).await?;
    proxy.cut();
    assert!(connect(&proxy).await.is_err());
    proxy.heal();
    assert!(echo(&mut stream, 2).await.is_err());
    connect(&proxy).await.map(drop)
}

#[tokio::test]
async fn a_black_hole_silences_its_connections_for_good() -> Result<()> {
    let proxy = proxy_to_echo().await?;
    let mut stream = connect(&proxy).await?;
    proxy.black_hole();
    assert!(timeout(SILENCE, connect(&proxy)).await.is_err());
    proxy.heal();
    assert!(timeout(SILENCE, echo(&mut stream, 2)).await.is_err());
    connect(&proxy).await.map(drop)
}

#[tokio::test]
async fn a_commit_whose_reply_is_dropped_is_applied() -> Result<()> {
    for server in Server::for_tests()?.iter().filter(|server| server.dialect() != Dialect::Sqlite) {
        let database = server.scratch().await?;
        database.execute("CREATE TABLE t (n INT)").await?;
        let (proxy, url) = Proxy::to_database(database.url()).await?;
        let trap;
        if server.dialect() == Dialect::Postgres {
            database.execute("CREATE FUNCTION tao_commit(n INT) RETURNS void AS 'INSERT INTO t VALUES (n)' LANGUAGE sql").await?;
            let mut connection = PgConnection::connect(&url).await?;
            let commit = || sqlx::query("SELECT tao_commit($1)").bind(7);
            // From its second use on, only the statement's name is on the wire.
            commit().execute(&mut connection).await?;
            trap = proxy.drop_next_commit_reply();
            sqlx::query("SELECT 'COMMIT is only mentioned'").execute(&mut connection).await?;
            assert!(commit().execute(&mut connection).await.is_err());
        } else {
            trap = proxy.drop_next_commit_reply();
            let mut connection = MySqlConnection::connect(&url).await?;
            let insert = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; INSERT INTO t VALUES (7)";
            sqlx::raw_sql(insert).execute(&mut connection).await?;
            sqlx::raw_sql("BEGIN; SELECT * FROM t; COMMIT").execute(&mut connection).await?;
            let commit = sqlx::raw_sql("BEGIN; INSERT INTO t VALUES (7); COMMIT; SET @done = 1");
            assert!(commit.execute(&mut connection).await.is_err());
        }
        trap.sprung().await?;
        let applied = || async { Ok(database.integer("SELECT count(*) FROM t").await? == 2) };
        taograph_lab::wait_until("the commit shows", applied).await?;
    }
    Ok(())
}
