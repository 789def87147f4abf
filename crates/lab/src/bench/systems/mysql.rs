//! MySQL and MariaDB at their best: prepared statements, and each write one call of a procedure.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::Result;
use sqlx::mysql::{MySqlDatabaseError, MySqlRow};
use sqlx::{AssertSqlSafe, Connection as _, MySqlConnection, Row, SqlSafeStr, SqlStr};
use tokio::sync::Mutex;

use super::sql::Datum::{self, Bytes, Int};
use super::sql::{Columns, edge_key, edge_row};
use crate::bench::graph::Edge;
use crate::bench::workload::List;

const DEADLOCK: u16 = 1213;

/// The procedures write the edge `a, t, b`, and its inverse unless the type `u` is negative.
pub const TABLES: &str = "
    CREATE TABLE objects (
        id bigint AUTO_INCREMENT PRIMARY KEY, version bigint NOT NULL DEFAULT 0,
        data blob NOT NULL) AUTO_INCREMENT = 4503599627370496;
    CREATE TABLE assocs (
        id1 bigint, atype smallint, id2 bigint, time bigint NOT NULL, data blob NOT NULL,
        PRIMARY KEY (id1, atype, id2), KEY (id1, atype, time, id2));
    CREATE TABLE counts (id1 bigint, atype smallint, count bigint NOT NULL, PRIMARY KEY (id1, atype));
    CREATE PROCEDURE put_row (a bigint, t smallint, b bigint, at bigint, bytes blob) BEGIN
        INSERT IGNORE INTO assocs VALUES (a, t, b, at, bytes);
        IF ROW_COUNT() > 0 THEN
            INSERT INTO counts VALUES (a, t, 1) ON DUPLICATE KEY UPDATE count = count + 1;
        ELSE
            UPDATE assocs SET time = at, data = bytes WHERE id1 = a AND atype = t AND id2 = b;
        END IF;
    END;
    CREATE PROCEDURE add_edge (a bigint, t smallint, b bigint, u smallint, at bigint, bytes blob) BEGIN
        START TRANSACTION;
        CALL put_row(a, t, b, at, bytes);
        IF u >= 0 THEN CALL put_row(b, u, a, at, bytes); END IF;
        COMMIT;
    END;
    CREATE PROCEDURE delete_edge (a bigint, t smallint, b bigint, u smallint) BEGIN
        DECLARE existed bool;
        START TRANSACTION;
        DELETE FROM assocs WHERE id1 = a AND atype = t AND id2 = b;
        SET existed = ROW_COUNT() > 0;
        IF existed THEN
            UPDATE counts SET count = count - 1 WHERE id1 = a AND atype = t;
            IF u >= 0 THEN
                DELETE FROM assocs WHERE id1 = b AND atype = u AND id2 = a;
                UPDATE counts SET count = count - 1 WHERE id1 = b AND atype = u;
            END IF;
        END IF;
        COMMIT;
        IF existed THEN SELECT 1; END IF;
    END";

pub(super) struct Connection {
    connection: Mutex<MySqlConnection>,
    /// Statements with `?` for each parameter, by the address of their text.
    rewritten: RefCell<HashMap<*const u8, SqlStr>>,
}

impl Connection {
    pub async fn open(url: &str) -> Result<Connection> {
        let mut connection = MySqlConnection::connect(url).await?;
        // Gap locks would deadlock concurrent inserts.
        let session = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED";
        sqlx::raw_sql(session).execute(&mut connection).await?;
        Ok(Connection { connection: Mutex::new(connection), rewritten: RefCell::default() })
    }

    /// The parameters must stand in `text` in their order, from `$1` to at most `$9`.
    pub async fn query(
        &self,
        text: &'static str,
        parameters: &[Datum<'_>],
    ) -> Result<Vec<MySqlRow>> {
        let rewrite = || {
            let text =
                (1..=9).fold(text.to_owned(), |text, at| text.replace(&format!("${at}"), "?"));
            AssertSqlSafe(std::sync::Arc::<str>::from(text)).into_sql_str()
        };
        let text = self.rewritten.borrow_mut().entry(text.as_ptr()).or_insert_with(rewrite).clone();
        let mut connection = self.connection.lock().await;
        loop {
            let query =
                parameters.iter().fold(sqlx::query(text.clone()), |query, datum| match *datum {
                    Int(number) => query.bind(number),
                    Bytes(bytes) => query.bind(bytes),
                });
            match query.fetch_all(&mut *connection).await {
                Err(error) if is_deadlock(&error) => {}
                outcome => return Ok(outcome?),
            }
        }
    }

    pub async fn add_edge(&self, list: List, edge: Edge, data: &[u8]) -> Result<()> {
        self.query("CALL add_edge(?, ?, ?, ?, ?, ?)", &edge_row(list, edge, data)).await.map(drop)
    }

    pub async fn delete_edge(&self, list: List, id2: i64) -> Result<bool> {
        Ok(!self.query("CALL delete_edge(?, ?, ?, ?)", &edge_key(list, id2)).await?.is_empty())
    }
}

fn is_deadlock(error: &sqlx::Error) -> bool {
    let error = error.as_database_error().and_then(|error| error.try_downcast_ref());
    error.is_some_and(|error: &MySqlDatabaseError| error.number() == DEADLOCK)
}

impl Columns for MySqlRow {
    fn int(&self, column: usize) -> Result<i64> {
        Ok(self.try_get(column)?)
    }

    fn bytes(&self, column: usize) -> Result<&[u8]> {
        Ok(self.try_get(column)?)
    }
}
