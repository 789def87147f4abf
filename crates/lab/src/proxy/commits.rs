//! Spots commits in what a client sends to Postgres or MySQL.

use std::collections::HashMap;

use crate::Dialect;

const MYSQL_QUERY: u8 = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Commit {
    /// One message holds the whole transaction.
    Whole,
    OfOpenTransaction,
}

/// Follows one connection's messages, which may be split anywhere between chunks.
pub(super) struct CommitSpotter {
    dialect: Dialect,
    unread: Vec<u8>,
    /// Postgres sends a prepared statement's text once, and only its name from then on.
    statements: HashMap<Vec<u8>, Option<Commit>>,
}

impl CommitSpotter {
    pub(super) fn new(dialect: Dialect) -> CommitSpotter {
        CommitSpotter { dialect, unread: Vec::new(), statements: HashMap::new() }
    }

    /// The commit among the messages that `chunk` completes, if there is one.
    pub(super) fn spot(&mut self, chunk: &[u8]) -> Option<Commit> {
        self.unread.extend_from_slice(chunk);
        let mut seen = None;
        while let Some(length) = self.message_length().filter(|length| *length <= self.unread.len())
        {
            let message: Vec<u8> = self.unread.drain(..length).collect();
            seen = self.commit_in(&message).or(seen);
        }
        seen
    }

    fn message_length(&self) -> Option<usize> {
        let length = match (self.dialect, self.unread.as_slice()) {
            // Only the startup message has no letter before its length, which is far below 2^24.
            (Dialect::Postgres, &[0, b, c, d, ..]) => u32::from_be_bytes([0, b, c, d]).max(4),
            (Dialect::Postgres, &[_, a, b, c, d, ..]) => {
                u32::from_be_bytes([a, b, c, d]).saturating_add(1)
            }
            (Dialect::MySql, &[a, b, c, ..]) => u32::from_le_bytes([a, b, c, 0]) + 4,
            _ => return None,
        };
        Some(length as usize)
    }

    fn commit_in(&mut self, message: &[u8]) -> Option<Commit> {
        match (self.dialect, message) {
            (Dialect::MySql, [_, _, _, 0, MYSQL_QUERY, sql @ ..]) => commit_in_sql(sql),
            (Dialect::Postgres, [kind, _, _, _, _, body @ ..]) => {
                let mut strings = body.split(|byte| *byte == 0);
                match (kind, strings.next()?, strings.next()) {
                    (b'Q', sql, _) => commit_in_sql(sql),
                    (b'B', _, Some(name)) => *self.statements.get(name)?,
                    (b'P', name, Some(sql)) => {
                        self.statements.insert(name.into(), commit_in_sql(sql));
                        None
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

fn commit_in_sql(sql: &[u8]) -> Option<Commit> {
    let sql = String::from_utf8_lossy(sql);
    if sql.split(';').any(|statement| statement.trim() == "COMMIT") {
        let begins = sql.contains("BEGIN") || sql.contains("START TRANSACTION");
        // Reads of one snapshot are transactions too, but every write inserts into the log.
        return match begins {
            true => sql.contains("INSERT").then_some(Commit::Whole),
            false => Some(Commit::OfOpenTransaction),
        };
    }
    // The function that stores a batch on Postgres.
    (sql.starts_with("SELECT") && sql.contains("tao_commit(")).then_some(Commit::Whole)
}
