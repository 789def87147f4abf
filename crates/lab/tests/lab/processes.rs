use std::process::Command;

use anyhow::Result;
use taograph_lab::{Engine, Port, Process, Signal, wait_until};
use tokio::net::{TcpListener, TcpStream};

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

#[tokio::test]
async fn a_failed_process_shows_its_output() -> Result<()> {
    let log = tempfile::NamedTempFile::new()?;
    let process = Process::spawn(shell("echo no such table >&2; exit 3"), log.path())?;
    let error = process.succeeded().await.unwrap_err().to_string();
    assert_eq!(error, "exit status: 3:\nno such table");
    Ok(())
}

#[tokio::test]
async fn a_busy_process_is_measured_and_dies_with_its_value() -> Result<()> {
    let log = tempfile::NamedTempFile::new()?;
    let process = Process::spawn(shell("while :; do :; done"), log.path())?;
    wait_until("it has used the CPU", || async { Ok(!process.cpu_time()?.is_zero()) }).await?;
    process.signal(Signal::SIGSTOP);
    assert!(process.resident_memory()? > 0);
    let mut probe = shell(&format!("kill -0 {} 2>/dev/null", process.id()));
    assert!(probe.status()?.success());
    drop(process);
    assert!(!probe.status()?.success());
    Ok(())
}

#[tokio::test]
async fn a_server_dies_with_a_parent_that_is_killed() -> Result<()> {
    if !crate::may_start(Engine::Postgres) {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_taograph-lab"));
    let script = "while kill -0 $PPID; do sleep 0.1; done";
    command.args(["with-databases", "--local", "postgres", "--", "sh", "-c", script]);
    command.env("TMPDIR", folder.path());
    let parent = Process::spawn(command, &folder.path().join("log"))?;
    wait_until("the server is up", || async {
        parent.ensure_running()?;
        Ok(parent.log_tail().ends_with("/postgres"))
    })
    .await?;
    let log = parent.log_tail();
    let address = log.split(['@', '/']).nth(3).expect("the log ends in a URL");
    TcpStream::connect(address).await?;
    parent.signal(Signal::SIGKILL);
    wait_until("the server is gone", || async { Ok(TcpStream::connect(address).await.is_err()) })
        .await
}

#[tokio::test]
async fn a_reserved_port_refuses_calls_until_a_server_listens() -> Result<()> {
    let port = Port::reserve()?;
    assert!(TcpStream::connect(port.address()).await.is_err());
    let _listener = TcpListener::bind(port.address()).await?;
    TcpStream::connect(port.address()).await?;
    Ok(())
}
