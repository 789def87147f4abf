//! Spots commits in what a client sends to Postgres or MySQL.

use std::collections::HashSet;

use crate::Dialect;

const MYSQL_QUERY: u8 = 3;

/// Follows one connection's messages, which may be split anywhere between chunks.
pub(super) struct CommitSpotter {
    dialect: Dialect,
    unread: Vec<u8>,
    /// Postgres sends a prepared statement's text once, and only its name from then on.
    committing_statements: HashSet<Vec<u8>>,
}

impl CommitSpotter {
    pub(super) fn new(dialect: Dialect) -> CommitSpotter {
        CommitSpotter { dialect, unread: Vec::new(), committing_statements: HashSet::new() }
    }

    /// Whether `chunk` completes a message that commits.
    pub(super) fn sees_commit(&mut self, chunk: &[u8]) -> bool {
        self.unread.extend_from_slice(chunk);
        let mut seen = false;
        while let Some(length) = self.message_length().filter(|length| *length <= self.unread.len())
        {
            let message: Vec<u8> = self.unread.drain(..length).collect();
            seen |= self.commits(&message);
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

    fn commits(&mut self, message: &[u8]) -> bool {
        match (self.dialect, message) {
            (Dialect::MySql, [_, _, _, 0, MYSQL_QUERY, sql @ ..]) => is_commit(sql),
            (Dialect::Postgres, [kind, _, _, _, _, body @ ..]) => {
                let mut strings = body.split(|byte| *byte == 0);
                match (kind, strings.next(), strings.next()) {
                    (b'Q', Some(sql), _) => is_commit(sql),
                    (b'B', _, Some(name)) => self.committing_statements.contains(name),
                    (b'P', Some(name), Some(sql)) => {
                        if is_commit(sql) {
                            self.committing_statements.insert(name.into());
                        } else {
                            self.committing_statements.remove(name);
                        }
                        false
                    }
                    _ => false,
                }
            }
            _ => false,
        }
    }
}

/// Whether `sql` ends in COMMIT, or calls the function that stores a batch on Postgres.
fn is_commit(sql: &[u8]) -> bool {
    let sql = String::from_utf8_lossy(sql);
    sql.trim_end_matches([';', ' ', '\n']).ends_with("COMMIT")
        || (sql.starts_with("SELECT") && sql.contains("tao_commit("))
}
