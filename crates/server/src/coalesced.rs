//! One question to the database for everybody who is waiting to ask it.

use tokio::sync::Mutex;
use tokio::time::Instant;

/// Shares an answer only with callers who arrived before its question was sent, so that each gets
/// one as fresh as if it had asked alone.
pub struct Coalesced<T> {
    last: Mutex<Option<(Instant, T)>>,
}

impl<T> Default for Coalesced<T> {
    fn default() -> Self {
        Coalesced { last: Mutex::new(None) }
    }
}

impl<T: Clone> Coalesced<T> {
    /// The answer of `ask`, or of another caller's that started after this call did.
    pub async fn get(&self, ask: impl Future<Output = T>) -> T {
        let arrived = Instant::now();
        let mut last = self.last.lock().await;
        match &*last {
            Some((sent, answer)) if *sent > arrived => answer.clone(),
            _ => last.insert((Instant::now(), ask.await)).1.clone(),
        }
    }
}
