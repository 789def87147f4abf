//! Backups of the `tao_*` tables, to rewind a database under a running cluster.

use anyhow::Result;

use super::{Dialect, Scratch};

/// A copy that is chosen as a deadlock's victim is tried again.
const ATTEMPTS: usize = 10;

/// The `tao_*` tables at one moment, kept in tables of the same scratch database.
pub struct Dump {
    prefix: String,
    tables: Vec<String>,
}

impl Scratch {
    /// Copies the `tao_*` tables, between two commits.
    pub async fn dump(&self) -> Result<Dump> {
        let list = match self.dialect() {
            Dialect::Postgres => {
                "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
            }
            Dialect::MySql => "SHOW TABLES",
            Dialect::Sqlite => "SELECT name FROM sqlite_master WHERE type = 'table'",
        };
        let mut tables = self.query(list).await?.concat();
        tables.retain(|table| table.starts_with("tao_"));
        let prefix = format!("dump_{:08x}_", rand::random::<u32>());
        let dump = Dump { prefix, tables };
        let create = dump.for_each(|table, copy| {
            format!("CREATE TABLE {copy} AS SELECT * FROM {table} LIMIT 0;")
        });
        self.execute(&create).await?;
        let copy =
            dump.for_each(|table, copy| format!("INSERT INTO {copy} SELECT * FROM {table};"));
        self.between_commits(&copy).await?;
        Ok(dump)
    }

    /// Puts the tables back as they were, in one transaction.
    pub async fn restore(&self, dump: &Dump) -> Result<()> {
        let replace = |table: &str, copy: &str| {
            format!("DELETE FROM {table}; INSERT INTO {table} SELECT * FROM {copy};")
        };
        self.between_commits(&dump.for_each(replace)).await
    }

    /// Runs `statements` in a transaction that holds every shard's lock.
    async fn between_commits(&self, statements: &str) -> Result<()> {
        let transaction =
            format!("BEGIN; UPDATE tao_shards SET shard = shard; {statements} COMMIT");
        for _ in 1..ATTEMPTS {
            if self.execute(&transaction).await.is_ok() {
                return Ok(());
            }
        }
        self.execute(&transaction).await
    }
}

impl Dump {
    fn for_each(&self, statement: impl Fn(&str, &str) -> String) -> String {
        self.tables
            .iter()
            .map(|table| statement(table, &format!("{}{table}", self.prefix)))
            .collect()
    }
}
