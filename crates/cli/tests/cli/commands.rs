//! The client commands: what they print, and how they end.

use serde_json::{Value as Json, json};
use taograph_lab::Port;

use crate::harness::{Ran, Shell};

fn id2s(page: &Json) -> Json {
    page["assocs"].as_array().unwrap().iter().map(|edge| edge["id2"].clone()).collect()
}

#[tokio::test]
async fn an_object_is_added_read_updated_and_deleted() {
    let mut shell = Shell::new();
    let _dev = shell.dev("--empty").await;
    let given =
        r#"name=Ada born=1815 ratio=2.0 ok=true zip=01234 pin:="12" raw:={"base64":"AAE="}"#;
    let added = shell.json(&format!("object add user {given}"))["object"].take();
    let fields = json!({
        "name": "Ada", "born": 1815, "ratio": 2.0, "ok": true, "zip": "01234", "pin": "12",
        "raw": {"base64": "AAE="},
    });
    assert_eq!((&added["type"], &added["fields"]), (&json!("user"), &fields));
    let (id, version) = (&added["id"], &added["version"]);
    assert_eq!(shell.json(&format!("object get {id}"))["object"], added);
    shell.run(&format!("object add post --id {id}")).fails(4, &[&id.to_string()]);

    let update = format!("object update {id} born=1 --remove name --if-version {version}");
    assert!(shell.ok(&update).contains("  born=1 ok=true pin=\"12\" ratio=2.0 "));
    shell.run(&update).fails(4, &["version"]);
    assert_eq!(shell.json(&format!("object delete {id}"))["deleted"], true);
    assert_eq!(shell.json(&format!("object delete {id}"))["deleted"], false);
    shell.run(&format!("object get {id}")).fails(3, &["no object"]);
    shell.run(&format!("object update {id} a=1")).fails(3, &[&id.to_string()]);
    shell.run("object add usr").fails(1, &["\"usr\"", "user, post"]);
    shell.run("object add user a=1 a=2").fails(1, &["twice"]);
}

#[tokio::test]
async fn edges_are_added_listed_moved_and_deleted() {
    let mut shell = Shell::new();
    let dev = shell.dev("--empty").await;
    shell.ok("assoc add 1 follows 2 --time -5 via=search");
    shell.ok("assoc add 1 follows 3 --time 2024-01-31");
    let token = shell.json("assoc add 1 follows 4")["token"].take();
    let elsewhere = format!("--server {} --token {}", dev.followers[1], token.as_str().unwrap());
    assert_eq!(shell.ok(&format!("assoc count 4 followed_by {elsewhere}")), "1\n");
    assert_eq!(shell.json("assoc add 1 follows 2 --if-absent")["assoc"]["time"], -5);

    assert_eq!(
        shell.ok("assoc list 1 follows --high 2024-02-01 --max-staleness 0"),
        "ID2  TIME           DATE                  FIELDS\n\
         3    1706659200000  2024-01-31T00:00:00Z\n\
         2    -5             -                     via=\"search\"\n"
    );
    let page = shell.json("assoc list 1 follows --limit 2");
    assert_eq!(id2s(&page), json!([4, 3]));
    let next = page["next_page_token"].as_str().unwrap();
    shell.run("assoc list 1 follows --limit 2").fails(0, &[next]);
    assert_eq!(id2s(&shell.json(&format!("assoc list 1 follows --page-token {next}"))), json!([2]));
    assert_eq!(id2s(&shell.json("assoc list 1 follows --oldest-first --offset 1")), json!([3, 4]));
    assert_eq!(id2s(&shell.json("assoc get 1 follows 2 9 3 --low 0")), json!([3]));

    shell.ok("assoc change-type 1 follows 2 likes");
    assert_eq!(
        shell.json("assoc get 2 liked_by 1")["assocs"][0]["fields"],
        json!({"via": "search"})
    );
    shell.run("assoc change-type 1 follows 2 likes").fails(3, &["no follows edge to 2"]);
    assert_eq!(shell.json("assoc delete 1 likes 2")["deleted"], true);
    shell.run("assoc get 2 liked_by 1").fails(3, &["no such"]);
    shell.run("assoc count 1 follows --token garbled").fails(1, &["token"]);
}

#[tokio::test]
async fn a_long_list_is_printed_whole_or_until_its_reader_leaves() {
    let mut shell = Shell::new();
    let _dev = shell.dev("--empty").await;
    shell.save("views.txt", (0..6_500).map(|id| format!("1 {id}\n")).collect::<String>());
    shell.ok("import assocs views.txt --type viewed");
    let printed = shell.ok("assoc list 1 viewed --all --offset 1 --json");
    let pages = printed.lines().map(|page| id2s(&serde_json::from_str(page).unwrap()));
    let all: Vec<Json> = pages.flat_map(|ids| ids.as_array().unwrap().clone()).collect();
    assert_eq!(all, (0..6_499).rev().map(Json::from).collect::<Vec<_>>());

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran =
        Ran::from(shell.command("assoc list 1 viewed --all").stdout(writer).output().unwrap());
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
}

#[tokio::test]
async fn users_text_cannot_steer_the_terminal() {
    let mut shell = Shell::new();
    let _dev = shell.dev("--empty").await;
    let text = "a\u{1b}[2J\u{9b}b\r\n\u{7f}\u{202e}c";
    shell.ok(&format!("object add user --id 1 {text}={text}"));
    shell.save("users.csv", format!("id,\"{text}\"\n2,\"{text}\"\n"));
    for (command, lines) in [
        ("object get 1", Some(2)),
        ("object get 1 --json", Some(1)),
        ("import objects users.csv --type user --dry-run", Some(10)),
        (&format!("object add {text}"), None),
        (&format!("import objects {text} --type user"), None),
        (&format!("object get {text}"), None),
    ] {
        let ran = shell.run(command);
        let printed = ran.stdout + &ran.stderr;
        assert!(!printed.contains(['\u{1b}', '\u{9b}', '\r', '\u{7f}', '\u{202e}']), "{printed:?}");
        assert!(lines.is_none_or(|lines| printed.lines().count() == lines), "{printed}");
    }
    assert_eq!(shell.json("object get 1")["object"]["fields"], json!({text: text}));
}

#[tokio::test]
async fn the_schema_is_shown_extended_and_guarded() {
    let mut shell = Shell::new();
    let _dev = shell.dev("--empty").await;
    let shown = shell.ok("schema show");
    let from_windows =
        format!("\u{feff}{shown}[objects.photo]\nttl = \"5m\"\n").replace('\n', "\r\n");
    shell.save("more.toml", from_windows);
    let applied = shell.json("schema apply more.toml");
    let photo = json!({"name": "photo", "ttl_ms": 300_000});
    assert_eq!(applied["objects"].as_array().unwrap().last(), Some(&photo));
    assert_eq!(shell.json("schema show"), applied);
    shell.ok("object add photo");

    shell.save("less.toml", shown);
    shell.run("schema apply less.toml").fails(4, &["photo", "strand"]);
}

#[tokio::test]
async fn a_schema_file_may_have_any_line_ends_and_no_break_spaces() {
    let mut shell = Shell::new();
    shell.save("pasted.toml", "[objects.post]\rttl\u{a0}= \"5m\"\r");
    let _dev = shell.dev("--schema pasted.toml").await;
    assert_eq!(shell.ok("schema show"), "[objects.post]\nttl = \"5m\"\n");
}

#[test]
fn a_bad_schema_file_is_refused_before_anything_is_created() {
    let shell = Shell::new();
    for (content, cause) in [
        ("", "declares no types"),
        ("[assocs.a]\ninvers = \"b\"\n", "invers"),
        ("[objects.a]\nttl = \"soon\"\n", "line 2"),
        ("[objects.\"a b\"]\n", "needs a name"),
    ] {
        shell.save("bad.toml", content);
        shell.run("dev --port 0 --schema bad.toml").fails(1, &["bad.toml", cause]);
    }
    assert!(!shell.path("taograph-data").exists());
}

#[test]
fn with_no_server_the_error_says_how_to_start_one() {
    let port = Port::reserve().unwrap();
    let shell = Shell::at(port.address().to_string());
    for command in
        ["status", "object get 1", "schema show", "reconcile", "import assocs x --type t"]
    {
        shell.run(command).fails(5, &[&port.address().to_string(), "taograph dev", "--server"]);
    }
}

#[test]
fn a_bad_argument_says_what_to_write() {
    for (command, advice) in [
        ("object get seven", "whole number"),
        ("object get 0:7", "1 to 255"),
        ("object add user name", "name=value"),
        ("object add user tags:=[1]", "JSON string, number or boolean"),
        ("assoc add 1 likes 2 --time 1/2/2024", "2024-01-31"),
        ("status --server http://localhost:7700", "host:port"),
        ("dev --cache-size 512", "512MiB"),
        ("dev --ttl 30", "30m"),
        ("dev --reconcile-every 0", "off"),
        ("follower --leader 127.0.0.1:1 --listen 7700", "host:port"),
    ] {
        Shell::new().run(command).fails(2, &[advice]);
    }
}
