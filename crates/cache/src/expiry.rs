//! When an entry ends, and when a hit should refresh it.

use std::time::Duration;

use taograph_model::Life;

/// Milliseconds on the owner's monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub u64);

const LEAD_BITS: u32 = 24;
const LONGEST_LEAD: u64 = (1 << LEAD_BITS) - 1;
const LATEST_END: u64 = u64::MAX >> LEAD_BITS;

/// The life of a fresh read with this `ttl`. `chance`, from 0 to 1, takes up to a fifth off, so
/// that entries filled together do not expire together.
pub fn life_of(ttl: Duration, chance: f64) -> Life {
    Life { remaining: ttl - (ttl / 5).mul_f64(chance), lead: ttl / 10 }
}

/// An entry's end and its lead, in one word: every entry carries one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Expiry(u64);

impl Expiry {
    pub const NEVER: Expiry = Expiry(u64::MAX);

    pub fn new(start: Moment, life: Life) -> Expiry {
        let millis = |span: Duration, most: u64| span.as_millis().min(most.into()) as u64;
        let end = start.0 + millis(life.remaining, LATEST_END - start.0);
        Expiry(end << LEAD_BITS | millis(life.lead, LONGEST_LEAD))
    }

    #[inline]
    pub fn has_passed(self, now: Moment) -> bool {
        now.0 >= self.0 >> LEAD_BITS
    }

    /// Whether the end is near enough that an entry in use should be filled again.
    #[inline]
    pub fn is_due(self, now: Moment) -> bool {
        self.has_passed(Moment(now.0 + (self.0 & LONGEST_LEAD)))
    }

    pub fn life(self, now: Moment) -> Life {
        Life {
            remaining: Duration::from_millis((self.0 >> LEAD_BITS).saturating_sub(now.0)),
            lead: Duration::from_millis(self.0 & LONGEST_LEAD),
        }
    }
}
