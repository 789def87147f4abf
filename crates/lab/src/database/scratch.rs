//! A database that exists for one experiment.

use anyhow::{Context, Result};
use tempfile::TempDir;
use url::Url;

use super::{Dialect, Server, sql};

/// An empty database of our own, which is dropped with this value.
pub struct Scratch {
    dialect: Dialect,
    url: Url,
    home: Home,
}

enum Home {
    Folder { _folder: TempDir },
    Server { url: Url, name: String },
}

impl Scratch {
    pub(super) async fn create(server: &Server) -> Result<Scratch> {
        let dialect = server.dialect;
        if dialect == Dialect::Sqlite {
            let folder = TempDir::with_prefix("taograph-sqlite-")?;
            let url = format!("sqlite://{}", folder.path().join("graph.db").display()).parse()?;
            std::fs::write(folder.path().join("graph.db"), "")?;
            return Ok(Scratch { dialect, url, home: Home::Folder { _folder: folder } });
        }
        let name = format!("taograph_scratch_{:016x}", rand::random::<u64>());
        sql::run(&server.url, &format!("CREATE DATABASE {name}")).await?;
        let mut url = server.url.clone();
        url.set_path(&name);
        Ok(Scratch { dialect, url, home: Home::Server { url: server.url.clone(), name } })
    }

    /// What `--db` takes.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// Runs one or more statements, on a connection of their own.
    pub async fn execute(&self, statements: &str) -> Result<()> {
        self.query(statements).await.map(drop)
    }

    /// The rows of a query, as text. NULL reads as an empty string.
    pub async fn query(&self, query: &str) -> Result<Vec<Vec<String>>> {
        sql::run(&self.url, query).await.with_context(|| format!("running {query:.200}"))
    }

    /// The one integer that a query returns.
    pub async fn integer(&self, query: &str) -> Result<i64> {
        let rows = self.query(query).await?;
        let cell =
            rows.iter().flatten().next().with_context(|| format!("{query} returned no row"))?;
        cell.parse().with_context(|| format!("{query} returned {cell:?}"))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Home::Server { url, name } = &self.home else { return };
        let remove = || -> Result<()> {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(remove(url, self.dialect, name))
        };
        // On a thread of its own, because this one may be inside a runtime.
        if let Ok(Err(error)) = std::thread::scope(|scope| scope.spawn(remove).join()) {
            eprintln!("cannot drop the scratch database {name}: {error:#}");
        }
    }
}

/// Drops a database, ending the sessions that are still in it: their locks would block us.
async fn remove(server: &Url, dialect: Dialect, name: &str) -> Result<()> {
    if dialect == Dialect::Postgres {
        return sql::run(server, &format!("DROP DATABASE {name} WITH (FORCE)")).await.map(drop);
    }
    let sessions = format!("SELECT id FROM information_schema.processlist WHERE db = '{name}'");
    for session in sql::run(server, &sessions).await?.concat() {
        // It may have ended by itself since.
        _ = sql::run(server, &format!("KILL {session}")).await;
    }
    sql::run(server, &format!("DROP DATABASE {name}")).await.map(drop)
}
