//! Tests of the lab's own instruments, and short runs of its fault check.

mod bench;
mod check;
mod databases;
mod lag;
mod processes;
mod proxy;

use taograph_lab::Engine;

/// Plain `cargo test` needs no server, so tests start their own only of an engine under test.
fn may_start(engine: Engine) -> bool {
    std::env::var_os(engine.test_variable()).is_some() && engine.find().is_some()
}
