//! Runs the program in a folder of its own.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value as Json;
use taograph_lab::{Process, Signal, wait_until};
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_taograph");

/// A working folder, and the follower that client commands go to.
pub struct Shell {
    folder: TempDir,
    server: Option<String>,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A running `taograph dev`.
pub struct Dev {
    pub process: Process,
    pub followers: Vec<String>,
    pub printed: String,
}

impl Shell {
    pub fn new() -> Shell {
        Shell { folder: TempDir::new().unwrap(), server: None }
    }

    pub fn at(server: String) -> Shell {
        Shell { server: Some(server), ..Shell::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// The program with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(arguments.split(' ')).current_dir(self.folder.path()).env_clear();
        command.envs(self.server.iter().map(|server| ("TAOGRAPH_SERVER", server)));
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.code, Some(0), "{arguments}: {ran:#?}");
        ran.stdout
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Json {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    /// Starts a server, and returns once it has printed a whole line that holds `sign`.
    pub async fn spawn(&self, command: Command, sign: &str) -> (Process, String) {
        let log = tempfile::NamedTempFile::new_in(self.folder.path()).unwrap().keep().unwrap().1;
        let process = Process::spawn(command, &log).unwrap();
        let printed = || fs::read_to_string(&log).unwrap();
        let has_sign = || async {
            process.ensure_running()?;
            Ok(printed().split_once(sign).is_some_and(|(_, rest)| rest.contains('\n')))
        };
        wait_until(sign, has_sign).await.unwrap();
        let printed = printed();
        (process, printed)
    }

    /// Starts `dev` on free ports, and sends later commands to its first follower.
    pub async fn dev(&mut self, flags: &str) -> Dev {
        let command = self.command(format!("dev --port 0 {flags}").trim());
        let (process, printed) = self.spawn(command, "Ready.").await;
        let addresses =
            printed.lines().filter_map(|line| line.strip_prefix("follower listening on "));
        let followers: Vec<String> = addresses.map(str::to_owned).collect();
        self.server = Some(followers[0].clone());
        Dev { process, followers, printed }
    }
}

impl Dev {
    pub async fn stop(self, signal: Signal) {
        self.process.signal(signal);
        self.process.succeeded().await.unwrap();
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        Ran {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Ran {
    /// Asserts the exit code, and that the message holds each of `words`.
    #[track_caller]
    pub fn fails(&self, code: i32, words: &[&str]) {
        assert_eq!(self.code, Some(code), "{self:#?}");
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in {}", self.stderr);
        }
    }
}
