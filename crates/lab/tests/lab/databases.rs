use anyhow::Result;
use taograph_lab::{Dialect, Engine, LocalServer, Server};

#[tokio::test]
async fn a_restore_rewinds_our_tables_and_no_others() -> Result<()> {
    for server in Server::for_tests()? {
        let database = server.scratch().await?;
        database
            .execute(
                "CREATE TABLE tao_shards (shard INT PRIMARY KEY, note TEXT); CREATE TABLE users (id INT);
                 INSERT INTO tao_shards VALUES (0, 'old'), (1, NULL)",
            )
            .await?;
        let dump = database.dump().await?;
        database
            .execute("UPDATE tao_shards SET note = 'new'; INSERT INTO users VALUES (7)")
            .await?;
        database.restore(&dump).await?;
        let shards = database.query("SELECT shard, note FROM tao_shards ORDER BY shard").await?;
        assert_eq!(shards, [["0", "old"], ["1", ""]], "{server}");
        assert_eq!(database.integer("SELECT id FROM users").await?, 7, "{server}");
    }
    Ok(())
}

#[tokio::test]
async fn a_scratch_database_goes_with_its_value() -> Result<()> {
    for server in Server::for_tests()? {
        let list = match server.dialect() {
            Dialect::Postgres => "SELECT datname FROM pg_database",
            Dialect::MySql => "SHOW DATABASES",
            Dialect::Sqlite => continue,
        };
        let (witness, database) = (server.scratch().await?, server.scratch().await?);
        let name = url::Url::parse(database.url())?.path()[1..].to_owned();
        assert!(witness.query(list).await?.concat().contains(&name), "{server}");
        drop(database);
        assert!(!witness.query(list).await?.concat().contains(&name), "{server}");
    }
    Ok(())
}

#[tokio::test]
async fn a_local_server_keeps_its_commits_through_a_crash() -> Result<()> {
    for engine in Engine::ALL.into_iter().filter(|engine| crate::may_start(*engine)) {
        let mut server = LocalServer::start(engine).await?;
        let database = server.server().scratch().await?;
        database.execute("CREATE TABLE t (n INT); INSERT INTO t VALUES (7)").await?;
        server.crash();
        assert!(database.execute("SELECT 1").await.is_err(), "{engine}");
        server.restart().await?;
        assert_eq!(database.integer("SELECT n FROM t").await?, 7, "{engine}");
    }
    Ok(())
}
