//! Databases to experiment on, which leave a user's own tables alone.

mod dump;
mod local;
mod scratch;
mod sql;

use std::fmt;

use anyhow::{Context, Result, bail};
use url::Url;

pub use dump::Dump;
pub use local::{Engine, LocalServer};
pub use scratch::Scratch;

/// The SQL and the wire protocol that a database speaks. MariaDB speaks MySQL's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    MySql,
    Sqlite,
}

impl Dialect {
    pub fn of(url: &Url) -> Result<Dialect> {
        match url.scheme() {
            "postgres" | "postgresql" => Ok(Dialect::Postgres),
            "mysql" | "mariadb" => Ok(Dialect::MySql),
            "sqlite" => Ok(Dialect::Sqlite),
            other => {
                bail!("a database URL starts with postgres://, mysql:// or sqlite://, not {other}:")
            }
        }
    }
}

/// A place to make [`Scratch`] databases. It displays as a name with no password.
#[derive(Clone)]
pub struct Server {
    name: String,
    dialect: Dialect,
    url: Url,
}

impl Server {
    /// The server at `url`, whose user may `CREATE DATABASE`. Any SQLite URL is a temporary folder.
    pub fn at(url: &str) -> Result<Server> {
        let url = Url::parse(url).context("cannot read the database URL")?;
        Ok(Server { name: url.scheme().into(), dialect: Dialect::of(&url)?, url })
    }

    pub fn sqlite() -> Server {
        Server::at("sqlite://").expect("the URL is valid")
    }

    /// SQLite, then each server that `TAOGRAPH_TEST_POSTGRES`, `_MARIADB` or `_MYSQL` names.
    pub fn for_tests() -> Result<Vec<Server>> {
        let mut servers = vec![Server::sqlite()];
        for engine in Engine::ALL {
            let variable = engine.test_variable();
            if let Ok(url) = std::env::var(&variable) {
                servers.push(Server {
                    name: engine.to_string(),
                    ..Server::at(&url).context(variable)?
                });
            }
        }
        Ok(servers)
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// Creates an empty database with a name of its own.
    pub async fn scratch(&self) -> Result<Scratch> {
        Scratch::create(self)
            .await
            .with_context(|| format!("cannot create a scratch database on {self}"))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.name)
    }
}
