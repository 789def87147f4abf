//! Imports into running clusters.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Stdio;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use taograph_client::Client;
use taograph_lab::{Cluster, Server};

use crate::harness::{PROGRAM, Shell};

/// Most pairs come several times, both ways round, and many batches apart.
#[tokio::test]
async fn the_last_row_wins_across_shards_and_databases() {
    const IDS: i64 = 120;
    let mut random = StdRng::seed_from_u64(1);
    let (mut file, mut last) = (String::from("a,b,time\n"), BTreeMap::new());
    for _ in 0..20_000 {
        let [a, b, time] = [IDS, IDS, 1_000_000].map(|end| random.random_range(0..end));
        file += &format!("{a},{b},{time}\n");
        last.extend([((a, b), time), ((b, a), time)]);
    }
    let pairs = last.keys().filter(|(a, b)| a <= b).count();

    for server in Server::for_tests().unwrap() {
        let databases = [server.scratch().await.unwrap(), server.scratch().await.unwrap()];
        let cluster = Cluster::builder().binary(PROGRAM).shards(3).followers(1);
        let cluster = cluster.database(databases[0].url()).database(databases[1].url());
        let cluster = cluster.start().await.unwrap();
        let shell = Shell::at(cluster.followers[0].address());
        shell.save("friends.csv", &file);
        assert_eq!(shell.json("import assocs friends.csv --type friend")["created"], pairs);

        let client = Client::connect([cluster.followers[0].address()]).await.unwrap();
        let mut stored = BTreeMap::new();
        for id in 0..IDS {
            let edges = client.list_assocs(id, "friend").limit(1000).await.unwrap().assocs;
            stored.extend(edges.iter().map(|edge| ((id, edge.id2), edge.time)));
        }
        assert!(stored == last, "{server} holds other edges than the last rows");
    }
}

#[tokio::test]
async fn tables_whose_serial_ids_overlap_do_not_harm_each_other() {
    let mut shell = Shell::new();
    let _dev = shell.dev("--shards 2").await;
    shell.save("users.csv", "id,name\n1,Ada\n2,Bo\n");
    shell.save("posts.csv", "id,title\n3,Free\n2,Taken\n");
    shell.save("likes.csv", "user_id,post_id\n1,2\n");
    shell.ok("import objects users.csv --type user");

    let refused = shell.run("import objects posts.csv --type post");
    refused.fails(4, &["line 3: id 2 is taken by an object of type user", "--id-space"]);
    shell.run("object get 3").fails(3, &["no object 3"]);

    shell.ok("import objects posts.csv --type post --id-space 1");
    shell.ok("import assocs likes.csv --type likes --id2-space 1");
    assert_eq!(shell.json("object get 2")["object"]["fields"], json!({"name": "Bo"}));
    assert_eq!(
        shell.json("object get 17592186044418")["object"]["fields"],
        json!({"title": "Taken"})
    );
    assert_eq!(shell.ok("assoc count 1:2 liked_by"), "1\n");
    assert_eq!(shell.ok("assoc count 2 liked_by"), "0\n");
}

#[tokio::test]
async fn importing_again_changes_only_what_the_file_changed() {
    let mut shell = Shell::new();
    let _dev = shell.dev("--empty").await;
    shell.save("users.csv", "id,name,city\n1,First,Rome\n2,Bo,Oslo\n1,Ada,London\n");
    assert_eq!(shell.json("import objects users.csv --type user")["created"], 2);
    let ada = shell.json("object get 1")["object"].take();
    assert_eq!(ada["fields"], json!({"name": "Ada", "city": "London"}));

    shell.ok("object update 2 karma=5");
    shell.save("users.csv", "id,name,city\n1,Ada,London\n2,Bob,\n");
    assert_eq!(shell.json("import objects users.csv --type user")["created"], 0);
    assert_eq!(shell.json("object get 1")["object"], ada);
    assert_eq!(shell.json("object get 2")["object"]["fields"], json!({"name": "Bob", "karma": 5}));

    shell.save("follows.txt", "1 2\n1 3\n");
    assert!(shell.ok("import assocs follows.txt --type follows").contains("2 new, 0 repeated"));
    assert!(shell.ok("import assocs follows.txt --type follows").contains("0 new, 2 repeated"));
    assert_eq!(shell.ok("assoc count 1 follows"), "2\n");
}

#[tokio::test]
async fn a_bad_last_row_or_an_unknown_type_writes_nothing() {
    let mut shell = Shell::new();
    let _dev = shell.dev("--empty").await;
    let good: String = (0..20_000).map(|id| format!("1 {id}\n")).collect();
    shell.save("edges.txt", good + "1 x\n");
    shell.run("import assocs edges.txt --type follows").fails(1, &["edges.txt", "line 20001"]);
    shell.run("import assocs edges.txt --type folows").fails(1, &["\"folows\"", "follows"]);
    assert_eq!(shell.ok("assoc count 1 follows"), "0\n");
}

#[tokio::test]
async fn large_rows_are_sent_in_writes_that_fit() {
    let mut shell = Shell::new();
    // With eight shards, the rows of one shard take one lane, where they add up to over 4 MiB.
    let _dev = shell.dev("--empty --shards 8 --followers 1").await;
    let text = "x".repeat(60_000);
    let rows: String = (0..75).map(|_| format!("1,2,{text}\n")).collect();
    shell.save("edges.csv", format!("a,b,text\n{rows}"));
    assert_eq!(shell.json("import assocs edges.csv --type likes")["created"], 1);

    // The small rows of the second file are answered with the large objects of the first.
    for (heading, cell) in [("text", "x".repeat(500_000)), ("n", "1".to_owned())] {
        let rows: String = (0..80).step_by(8).map(|id| format!("{id},{cell}\n")).collect();
        shell.save("posts.csv", format!("id,{heading}\n{rows}"));
        shell.ok("import objects posts.csv --type post");
    }
    let fields = shell.json("object get 72")["object"]["fields"].take();
    assert_eq!((fields["text"].as_str().unwrap().len(), &fields["n"]), (500_000, &json!(1)));
}

#[tokio::test]
async fn a_pipe_is_imported_whole_even_if_nobody_reads_the_report() {
    let mut shell = Shell::new();
    let _dev = shell.dev("--empty").await;
    let mut import = shell.command("import assocs - --type follows");
    let mut import = import.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    drop(import.stdout.take());
    import.stdin.take().unwrap().write_all(b"1,2\n1,3\n").unwrap();
    assert!(import.wait().unwrap().success());
    assert_eq!(shell.ok("assoc count 1 follows"), "2\n");
}
