//! The token that a client carries from replies to calls.

use parking_lot::Mutex;
use taograph_model::{Result, Token};

/// Counts the times that the token was dropped.
///
/// Replies echo the token of their calls, so those still in flight would bring a dropped token
/// back. A stream therefore belongs to one era, and is abandoned when that ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Era(u64);

#[derive(Debug, Default)]
struct Held {
    token: Token,
    /// The token, written out once for all the frames that carry it.
    text: String,
    era: Era,
}

#[derive(Debug)]
pub struct Carrier {
    held: Mutex<Held>,
    /// A pinned client notes what it has seen, but asks nothing of its follower.
    sends: bool,
}

impl Carrier {
    pub fn new(sends: bool) -> Carrier {
        Carrier { held: Mutex::default(), sends }
    }

    pub fn text(&self) -> String {
        self.held.lock().text.clone()
    }

    pub fn era(&self) -> Era {
        self.held.lock().era
    }

    /// Writes the token into a `PipelineRequest`.
    pub fn stamp(&self, frame: &mut Vec<u8>) {
        if self.sends {
            crate::wire::put_text(frame, crate::link::TOKEN, &self.held.lock().text);
        }
    }

    /// Covers a token that the user handed in.
    pub fn merge(&self, text: &str) -> Result<()> {
        self.held.lock().merge(text)
    }

    /// Covers the token of a frame of replies, and returns true, unless `era` is over.
    pub fn absorb(&self, text: &str, era: Era) -> bool {
        let mut held = self.held.lock();
        if held.era == era {
            // Another cluster's token is left out. Its follower will refuse ours, and say why.
            let _ = held.merge(text);
        }
        held.era == era
    }

    /// Drops the token, which a follower refused in `era`.
    pub fn forget(&self, era: Era) {
        let mut held = self.held.lock();
        if held.era == era {
            *held = Held { era: Era(era.0 + 1), ..Held::default() };
        }
    }
}

impl Held {
    fn merge(&mut self, text: &str) -> Result<()> {
        if text != self.text {
            let mut merged = self.token.clone();
            merged.merge_text(text)?;
            (self.text, self.token) = (merged.to_text(), merged);
        }
        Ok(())
    }
}
