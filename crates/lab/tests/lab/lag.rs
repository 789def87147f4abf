//! `taograph-lab lag`, run as its users run it.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use taograph_lab::{Cluster, Engine, Port, Process, Scratch, Server, Signal, wait_until};
use tempfile::TempDir;

/// A load that a debug build carries on a busy machine.
const LIGHT: [&str; 3] = ["--set=write_rate=50", "--set=read_rate=300", "--set=keys=10"];

/// Runs in `folder`, far from the checkout, and reports to `out` there.
fn command(folder: &Path, flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_taograph-lab"));
    command.current_dir(folder).args(["lag", "--out=out"]).args(flags);
    command
}

fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

struct Results {
    folder: TempDir,
    printed: String,
    runs: Vec<Value>,
}

impl Results {
    fn of(flags: &[&str]) -> Results {
        let folder = TempDir::new().unwrap();
        let output = command(folder.path(), flags).output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
        let mut results = Results { folder, printed: printed(&output), runs: Vec::new() };
        let summary: Value = serde_json::from_str(&results.file("summary.json")).unwrap();
        results.runs = summary["runs"].as_array().unwrap().clone();
        results
    }

    fn of_light(flags: &[&str]) -> Results {
        Results::of(&[flags, &LIGHT].concat())
    }

    fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join("out").join(name)).unwrap()
    }

    /// The number at a path such as `0/followers/2/all/never_shown`, which starts with the run.
    #[track_caller]
    fn figure(&self, path: &str) -> f64 {
        let figure =
            Value::from(&self.runs[..]).pointer(&format!("/{path}")).and_then(Value::as_f64);
        figure.unwrap_or_else(|| panic!("no {path} in\n{}", self.printed))
    }

    /// Asserts that, on each follower, neither a token nor zero staleness let a stale read through.
    #[track_caller]
    fn assert_guarantees_held(&self) {
        for follower in self.runs.iter().flat_map(|run| run["followers"].as_array().unwrap()) {
            for cost in [&follower["choices"][1], &follower["choices"][3]] {
                assert_eq!(cost["missed_own_write"]["count"], 0, "{}", self.printed);
                assert_eq!(cost["went_back"]["count"], 0, "{}", self.printed);
            }
            assert_eq!(follower["all"]["never_shown"], 0, "{}", self.printed);
        }
    }
}

#[test]
fn fifty_injected_milliseconds_are_measured_as_fifty() {
    let results = Results::of_light(&["calibration", "--duration=3s"]);
    let printed = &results.printed;
    let [writer, near, slow] = [0, 1, 2].map(|follower| {
        let results = &results;
        move |path: &str| results.figure(&format!("0/followers/{follower}/{path}"))
    });
    results.assert_guarantees_held();
    assert!(printed.contains("Injected: 50ms each way on the link of follower 2"));
    assert_eq!(writer("all/stale_reads/count"), 0.0);
    assert!(slow("all/after_send_ms/min") >= 50.0, "{printed}");

    // The follower with no delay shows how much the machine itself blurs the figures.
    let blur = near("all/after_send_ms/p90");
    for kind in ["kinds/0", "kinds/1", "kinds/2", "kinds/3"] {
        let median = format!("{kind}/after_send_ms/p50");
        let behind = slow(&median) - near(&median);
        assert!((behind - 50.0).abs() < 5.0 + 2.0 * blur, "{kind}: {behind}\n{printed}");
    }
    // No read can be seen to be stale if it takes longer than the lag.
    if blur < 40.0 {
        assert!(slow("all/stale_reads/count") > 0.0, "{printed}");
        assert!(slow("choices/0/missed_own_write/count") > 0.0, "{printed}");
        assert!(slow("choices/0/went_back/count") > 0.0, "{printed}");
        assert!(slow("choices/1/missed_own_write/of") > 0.0, "{printed}");
        assert!(slow("choices/3/latency_ms/min") >= 100.0, "{printed}");
    }

    let samples = results.file("writes.csv");
    assert!(samples.starts_with("run,kind,key,stamp,follower,sent_ms,acked_ms,"));
    assert_eq!(samples.lines().count() as f64, 1.0 + 3.0 * writer("all/visible_at_ack/of"));
}

#[test]
fn a_partitioned_follower_falls_behind_and_catches_up_with_its_cache_kept() {
    let results = Results::of_light(&["partition", "--duration=3s"]);
    results.assert_guarantees_held();
    let (cut, healed) = (results.figure("0/faults/0/at_ms"), results.figure("0/faults/1/at_ms"));
    for row in results.file("writes.csv").lines().skip(1) {
        let cells: Vec<&str> = row.split(',').collect();
        let [sent, shown] = [cells[5], cells[8]].map(|cell| cell.parse::<f64>().unwrap());
        assert!(cells[4] != "2" || sent < cut || shown > healed, "{row} passed the partition");
    }
    assert!(results.figure("0/faults/1/recovery_ms") >= 0.0);
    let entries = |when| results.figure(&format!("0/followers/2/cache/entries_{when}"));
    assert!(entries("before") > 0.0 && entries("after") >= entries("before"));
}

#[test]
fn rows_changed_in_sql_show_by_the_ttl() {
    let results = Results::of_light(&["drift-ttl", "--set=ttl=1s", "--duration=1s"]);
    assert_eq!(results.runs[0]["followers"][1]["kinds"][5]["kind"], "sql");
    assert_eq!(results.figure("0/followers/1/kinds/5/never_shown"), 0.0);
    assert!(results.figure("0/faults/1/recovery_ms") > 0.0);
}

#[test]
fn a_write_that_never_shows_is_reported() {
    let flags =
        ["drift-sweep", "--set=reconcile_every=off", "--set=patience=1s", "--duration=500ms"];
    let results = Results::of_light(&flags);
    assert_eq!(results.figure("0/followers/1/kinds/5/never_shown"), 40.0);
    assert!(results.runs[0]["faults"][0]["recovery_ms"].is_null());
    assert!(results.printed.contains("writes never showed on follower 1"));
}

#[test]
fn a_sweep_makes_a_run_of_each_value() {
    let small = ["--duration=200ms", "--set=keys=5", "--set=read_rate=100"];
    let delays = Results::of(&[&["link-delay", "--set=write_rate=50"], &small[..]].concat());
    delays.assert_guarantees_held();
    for (run, delay) in [0.0, 2.0, 10.0, 30.0, 100.0].into_iter().enumerate() {
        assert!(delays.figure(&format!("{run}/followers/2/all/after_send_ms/min")) >= delay);
    }
    let rates = Results::of(&[&["write-rate", "--set=followers=1"], &small[..]].concat());
    for (run, writes) in [20.0, 60.0, 200.0, 600.0, 2000.0].into_iter().enumerate() {
        let made = rates.figure(&format!("{run}/followers/0/all/visible_at_ack/of"));
        assert_eq!(made + rates.figure(&format!("{run}/skipped_writes")), writes);
    }
}

/// The flag for the Postgres under test, if there is one.
fn on_postgres() -> Option<String> {
    std::env::var(Engine::Postgres.test_variable()).ok().map(|url| format!("--db={url}"))
}

#[test]
fn no_write_fails_when_a_leader_is_killed() {
    let Some(database) = on_postgres() else { return };
    let results = Results::of_light(&["failover", &database, "--duration=2s"]);
    results.assert_guarantees_held();
    assert_eq!(results.runs[0]["faults"][0]["fault"], "kill leader 0");
    assert_eq!(results.figure("0/failed_writes"), 0.0);
}

#[test]
fn a_ttl_alone_leaves_wrong_entries_and_taograph_none() {
    let Some(database) = on_postgres().filter(|_| which::which("redis-server").is_ok()) else {
        return;
    };
    let settings = ["--set=ttl=1h", "--set=database_jitter=1ms", "--duration=1s"];
    let results = Results::of_light(&[&["strategies", &database], &settings[..]].concat());
    let [ttl_only, cache_aside, ours] = [0, 1, 2].map(|strategy| {
        let results = &results;
        move |path: &str| results.figure(&format!("0/strategies/{strategy}/{path}"))
    });
    assert_eq!([ttl_only("stale_reads/of"), cache_aside("stale_reads/of")], [300.0; 2]);
    // On a stalled machine, every write may land before the last fill.
    if ttl_only("read_latency_ms/max") < 300.0 && ttl_only("stale_reads/count") > 0.0 {
        assert!(ttl_only("wrong_at_end/count") > 0.0, "{}", results.printed);
    }
    assert!(cache_aside("transactions_per_second") >= 50.0 + cache_aside("fills_per_second"));
    assert_eq!(ours("wrong_at_end/count"), 0.0);
    assert!(results.printed.contains("Injected: up to 1ms each way to the database"));
}

/// A list that has been emptied keeps a count of zero, which is the same as none.
async fn rows(database: &Scratch) -> Vec<Vec<String>> {
    let all = "SELECT id, otype, version, data FROM tao_objects
        UNION ALL SELECT id1, atype, id2, data FROM tao_assocs
        UNION ALL SELECT id1, atype, count, '' FROM tao_counts WHERE count <> 0 ORDER BY 1, 2, 3";
    database.query(all).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_cluster_is_left_as_it_was_even_when_interrupted() {
    let database = Server::sqlite().scratch().await.unwrap();
    let schema = "[objects.shop]\n[assocs.visited]\n[assocs.sells]\ninverse = 'sold_by'";
    let builder = Cluster::builder().database(database.url()).schema(schema).shards(2).followers(2);
    let cluster = builder.start().await.unwrap();
    let [first, second] = [0, 1].map(|index| cluster.followers[index].address());
    let client = taograph_client::Client::connect([&first]).await.unwrap();
    let shop = client.add_object("shop", [("name", "ours")]).await.unwrap();
    client.add_assoc(shop.id, "sells", 7).await.unwrap();
    let before = rows(&database).await;

    let results = Results::of_light(&["--duration=1s", "--follower", &first, &second]);
    results.assert_guarantees_held();
    assert_eq!(results.runs[0]["followers"][1]["kinds"].as_array().unwrap().len(), 5);
    assert_eq!(rows(&database).await, before);

    let folder = results.folder.path();
    let endless = command(folder, &[&LIGHT[..], &["--duration=5m", "--follower", &first]].concat());
    let run = Process::spawn(endless, &folder.join("log")).unwrap();
    let edges = async || Ok(database.integer("SELECT count(*) FROM tao_assocs").await? > 20);
    wait_until("it has written", edges).await.unwrap();
    run.signal(Signal::SIGINT);
    assert!(!run.exited().await.unwrap().success());
    let log = std::fs::read_to_string(folder.join("log")).unwrap();
    assert!(log.contains("Error: interrupted"), "{log}");
    assert_eq!(rows(&database).await, before);
}

#[test]
fn every_shipped_experiment_can_be_copied_and_read_back() {
    let folder = TempDir::new().unwrap();
    let shipped = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/lag/experiments"));
    for path in shipped.unwrap().map(|entry| entry.unwrap().path()) {
        let text = std::fs::read_to_string(&path).unwrap();
        let name = path.file_stem().unwrap().to_str().unwrap();
        assert_eq!(printed(&command(folder.path(), &[name, "--show"]).output().unwrap()), text);

        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        std::fs::write(folder.path().join("mine.toml"), from_windows).unwrap();
        let output = command(folder.path(), &["mine.toml", "--show"]).output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
    }
}

#[test]
fn a_bad_experiment_is_refused_with_its_cause_before_anything_starts() {
    let closed = Port::reserve().unwrap();
    let follower = format!("--follower={}", closed.address());
    let cases: &[(&str, &[&str], &str)] = &[
        ("", &[], "it sets nothing"),
        ("followers = ", &[], "line 1"),
        ("keys = 5\nwrite_rat = 5", &[], "unknown field `write_rat`"),
        ("duration = 10", &[], "write a number and a unit"),
        ("reconcile_every = 'never'", &[], "or \"off\""),
        ("followers = 0", &[], "followers is 0: give 1 to 8"),
        ("skew = nan", &[], "skew is NaN"),
        ("write_rate = 4000000", &[], "write_rate × duration is 40000000"),
        ("slow_followers = [3]", &[], "names follower 3, but they run from 0 to 2"),
        ("leaders = 2", &[], "SQLite serves one leader"),
        ("compare_strategies = true", &[], "compared on Postgres"),
        ("[[fault]]\nat = '1s'\ndo = 'explode'", &[], "unknown variant `explode`"),
        ("[[fault]]\nat = '1s'\ndo = 'cut'", &[], "say which follower"),
        ("[[fault]]\nat = '1s'\ndo = 'sql'\nleader = 0", &[], "takes no leader"),
        ("[[fault]]\nat = '11s'\ndo = 'sql'", &[], "the run ends at 10s"),
        ("[sweep]\nparameter = 'colour'\nvalues = [1]", &[], "unknown field `colour`"),
        ("[sweep]\nparameter = 'keys'\nvalues = []", &[], "1 to 12 values"),
        ("[sweep]\nparameter = 'keys'\nvalues = [5, 0]", &[], "keys is 0"),
        ("keys = 5", &["--set=keys"], "NAME=VALUE"),
        ("keys = 5", &["--set=keys=many"], "keys = \"many\""),
        ("link_delay = '5ms'", &[&follower], "`link_delay` needs a cluster"),
        ("[[fault]]\nat = '1s'\ndo = 'sql'", &[&follower], "`fault` needs a cluster"),
    ];
    let folder = TempDir::new().unwrap();
    for (text, flags, cause) in cases {
        std::fs::write(folder.path().join("mine.toml"), text).unwrap();
        let output = command(folder.path(), &[&["mine.toml"], *flags].concat()).output().unwrap();
        let printed = printed(&output);
        assert!(!output.status.success(), "{text}");
        assert!(printed.contains("mine.toml") && printed.contains(cause), "{text}: {printed}");
    }
    let unknown = printed(&command(folder.path(), &["stedy"]).output().unwrap());
    assert!(unknown.contains("give a file, or one of steady, calibration"), "{unknown}");
    assert!(!folder.path().join("out").exists());
}

/// Has Chromium lay out `page`, and returns what `lag_inspect.js` found.
fn inspect_in_browser(browser: &Path, folder: &Path, page: &str) -> Value {
    let script = include_str!("lag_inspect.js");
    let page = serde_json::to_string(page).unwrap().replace('<', "\\u003c");
    let harness =
        format!("<meta charset=utf-8><body><script>const page = {page};{script}</script>");
    std::fs::write(folder.join("harness.html"), harness).unwrap();
    let output = Command::new(browser)
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"])
        .args(["--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"])
        .arg(format!("--user-data-dir={}", folder.join("profile").display()))
        .arg(format!("file://{}", folder.join("harness.html").display()))
        .output()
        .unwrap();
    let dom = printed(&output);
    let found = dom.rsplit_once("<xmp>").and_then(|(_, rest)| rest.split_once("</xmp>"));
    serde_json::from_str(found.expect(&dom).0).expect(&dom)
}

#[test]
fn the_report_reads_well_in_a_browser_and_reproduces_its_run() {
    let title = "<img src=x onerror=alert(1)> & co";
    let flags = [
        "partition",
        &format!("--set=title={title}"),
        "--set=sweep={ parameter = 'link_jitter', values = ['0ms', '3ms'] }",
        "--duration=1s",
    ];
    let results = Results::of_light(&flags);
    let (folder, page) = (results.folder.path(), results.file("report.html"));
    assert!(!page.contains("<img") && !page.contains("NaN"));
    let Ok(browser) = which::which("chromium") else { return };
    let found = inspect_in_browser(&browser, folder, &page);

    assert_eq!(found["title"], title);
    assert_eq!(found["faults"], serde_json::json!([]));
    let charts = found["charts"].as_array().unwrap();
    assert_eq!(charts.len(), 2 + 2 * 6);
    let having = |text| charts.iter().filter(|it| it.as_str().unwrap().contains(text)).count();
    assert_eq!(having("follower 2"), charts.len());
    assert_eq!(having("milliseconds, log scale") + having("% of reads"), charts.len());
    assert_eq!([having("link_jitter"), having("heal follower 2")], [2, 4]);

    std::fs::write(folder.join("again.toml"), found["settings"].as_str().unwrap()).unwrap();
    let again = printed(&command(folder, &["again.toml", "--show"]).output().unwrap());
    assert!(again.contains("write_rate = 50") && again.contains("at = \"750ms\""), "{again}");
}
