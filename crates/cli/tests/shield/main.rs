//! How the caches shield the database and heal themselves, on real processes.
//!
//! Sizes are small enough for a debug build. `TAOGRAPH_TEST_FULL=1` runs those of docs/cache.md,
//! and `--nocapture` shows the figures.

mod absence;
mod background;
mod expiry;
mod filter;
mod graph;
mod healing;
mod memory;
mod races;
mod rig;
mod scale;
