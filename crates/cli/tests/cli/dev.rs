//! `taograph dev`

use std::net::TcpListener;

use taograph_lab::Signal;

use crate::harness::{PROGRAM, Shell};

#[tokio::test]
async fn the_suggested_commands_work_and_the_data_outlasts_a_restart() {
    let mut shell = Shell::new();
    let dev = shell.dev("").await;
    assert_eq!(dev.followers.len(), 2);
    let suggested = dev.printed.lines().filter_map(|line| line.trim().strip_prefix(PROGRAM));
    let printed: Vec<String> = suggested.map(|command| shell.ok(command.trim())).collect();
    assert!(
        printed.len() > 3 && printed.iter().all(|text| text.lines().count() > 1),
        "{printed:?}"
    );

    shell.ok("assoc add 1 friend 2");
    shell.ok("object delete 9000000001");
    assert!(dev.process.log_tail().ends_with("Ctrl-C stops it."), "{}", dev.process.log_tail());
    dev.stop(Signal::SIGINT).await;
    assert!(shell.path("taograph-data/taograph.db").exists());

    let dev = shell.dev("").await;
    assert_eq!(shell.ok("assoc count 2 friend"), "1\n");
    shell.run("object get 9000000001").fails(3, &["no object"]);
    dev.stop(Signal::SIGTERM).await;
}

#[tokio::test]
async fn it_takes_a_shape_a_schema_and_any_folder() {
    let mut shell = Shell::new();
    shell.save("mine.toml", "[objects.book]\n");
    let flags = "--data a?b#%41é --schema mine.toml --shards 4 --leaders 2 --followers 3";
    let dev = shell.dev(flags).await;
    assert!(shell.path("a?b#%41é/taograph.db").exists());
    assert_eq!(shell.ok("schema show"), "[objects.book]\n");
    assert_eq!(shell.json("status")["shards"].as_array().unwrap().len(), 4);
    assert_eq!(dev.followers.len(), 3);
    dev.stop(Signal::SIGTERM).await;
    shell.run("dev --port 0 --data a?b#%41é --shards 2").fails(1, &["4 shards"]);
}

#[test]
fn a_taken_port_is_reported_before_anything_is_created() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let shell = Shell::new();
    shell.run(&format!("dev --port {port}")).fails(1, &[&port, "--port"]);
    assert!(!shell.path("taograph-data").exists());
}
