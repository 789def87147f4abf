//! Waiting for a condition.

use std::time::Duration;

use anyhow::{Context, Result};

/// Long enough for a database to start on a machine that is busy compiling.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL_EVERY: Duration = Duration::from_millis(20);

/// Polls `condition` until it holds. Fails when it does, or after two minutes, naming `what`.
pub async fn wait_until<F>(what: &str, mut condition: impl FnMut() -> F) -> Result<()>
where
    F: Future<Output = Result<bool>>,
{
    let poll = async {
        while !condition().await? {
            tokio::time::sleep(POLL_EVERY).await;
        }
        anyhow::Ok(())
    };
    let outcome =
        tokio::time::timeout(PATIENCE, poll).await.unwrap_or_else(|late| Err(late.into()));
    outcome.with_context(|| format!("waiting until {what}"))
}
