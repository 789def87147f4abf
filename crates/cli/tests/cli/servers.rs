//! `init`, `leader` and `follower` as separate processes, with `status` and `reconcile`.

use serde_json::json;
use taograph_lab::{Cluster, Port, Server, Signal};

use crate::harness::{PROGRAM, Ran, Shell};

const LISTENING: &str = "listening on ";

fn address(printed: &str) -> String {
    printed.lines().find_map(|line| line.strip_prefix(LISTENING)).unwrap().to_owned()
}

#[tokio::test]
async fn a_cluster_runs_on_variables_alone_and_stops_on_sigterm() {
    for server in Server::for_tests().unwrap() {
        let (database, shell) = (server.scratch().await.unwrap(), Shell::new());
        let command = |name: &str| {
            let mut command = shell.command(name);
            command.envs([
                ("TAOGRAPH_DB", database.url()),
                ("TAOGRAPH_SHARDS", "2"),
                ("TAOGRAPH_LISTEN", "127.0.0.1:0"),
                ("TAOGRAPH_CACHE_SIZE", "32 MiB"),
                ("TAOGRAPH_RECONCILE_EVERY", "off"),
                ("TAOGRAPH_EXISTENCE_FILTER", "1"),
            ]);
            command
        };
        let run = |name: &str| Ran::from(command(name).output().unwrap());
        run("leader").fails(1, &["taograph init"]);
        assert!(run("init").stdout.starts_with("Initialised"));
        assert!(run("init").stdout.starts_with("Already initialised"));
        run("init --shards 3").fails(1, &["2 shards"]);

        let (leader, printed) = shell.spawn(command("leader"), LISTENING).await;
        let (leader_address, mut follow) = (address(&printed), command("follower"));
        follow.env("TAOGRAPH_LEADER", &leader_address);
        let (follower, printed) = shell.spawn(follow, LISTENING).await;
        let client = Shell::at(address(&printed));
        client.ok("assoc add 1 friend 2 --timeout 1m");
        assert_eq!(client.ok("assoc count 2 friend"), "1\n");

        let status = client.json("status");
        assert_eq!(status["leaders"][0]["address"], leader_address);
        assert_eq!(status["followers"][0]["capacity"], 32 << 20);
        assert!(client.ok("status").contains("of 32.0 MiB"));
        for process in [follower, leader] {
            process.signal(Signal::SIGTERM);
            process.succeeded().await.unwrap();
        }
    }
}

#[tokio::test]
async fn reconcile_reports_and_then_heals_what_sql_changed() {
    let database = Server::sqlite().scratch().await.unwrap();
    let cluster = Cluster::builder().binary(PROGRAM).database(database.url()).followers(1);
    let cluster = cluster.start().await.unwrap();
    let shell = Shell::at(cluster.followers[0].address());
    shell.ok("assoc add 1 follows 2");
    assert_eq!(shell.ok("assoc count 2 followed_by"), "1\n");
    assert!(shell.ok("reconcile").ends_with("No differences found.\n"));

    database.execute("DELETE FROM tao_assocs WHERE id1 = 1").await.unwrap();
    let found = shell.json("reconcile --dry-run");
    assert!(found["differed"].as_u64() > Some(0) && found["healed"] == json!(0), "{found}");
    assert_eq!(shell.ok("assoc count 2 followed_by"), "1\n");
    assert!(shell.json("reconcile")["healed"].as_u64() > Some(0));
    assert_eq!(shell.ok("assoc count 2 followed_by --max-staleness 0"), "0\n");

    cluster.leaders[0].kill().await.unwrap();
    shell.run("status").fails(5, &["leader"]);
}

#[test]
fn a_password_is_never_printed() {
    let (shell, port) = (Shell::new(), Port::reserve().unwrap());
    let closed = port.address();
    for url in [
        format!("postgres://app:hunter2@{closed}/app"),
        format!("postgres://app@{closed}/app?password=hunter2"),
        format!("mysql://app:hunter2#,x@{closed}/app"),
        format!("oracle://app:hunter2@{closed}/app"),
    ] {
        for command in [
            "leader --help".to_owned(),
            "dev --help".to_owned(),
            "init".to_owned(),
            "dev --port 0 --data here".to_owned(),
            format!("init {url}"),
            format!("status --server={url}"),
        ] {
            let ran = Ran::from(shell.command(&command).env("TAOGRAPH_DB", &url).output().unwrap());
            assert_eq!(ran.code == Some(0), command.ends_with("--help"), "{ran:#?}");
            assert!(!format!("{ran:?}").contains("hunter2"), "{command}: {ran:#?}");
        }
    }
}
