//! Plain SQL on any dialect, with every value as text.

use anyhow::Result;
use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection, Row, SqliteConnection};
use url::Url;

use super::Dialect;

/// Runs `statements` on a new connection, and returns their rows. NULL reads as an empty string.
pub(super) async fn run(url: &Url, statements: &str) -> Result<Vec<Vec<String>>> {
    macro_rules! run_on {
        ($connection:ty) => {{
            let mut connection = <$connection>::connect(url.as_str()).await?;
            let rows = sqlx::raw_sql(AssertSqlSafe(statements)).fetch_all(&mut connection).await?;
            connection.close().await?;
            // Unprepared statements answer in text, whatever the column's type.
            let cells = rows.iter().map(|row| {
                (0..row.len())
                    .map(|column| {
                        Ok(row.try_get_unchecked::<Option<String>, _>(column)?.unwrap_or_default())
                    })
                    .collect()
            });
            cells.collect()
        }};
    }
    match Dialect::of(url)? {
        Dialect::Postgres => run_on!(PgConnection),
        Dialect::MySql => run_on!(MySqlConnection),
        Dialect::Sqlite => run_on!(SqliteConnection),
    }
}
