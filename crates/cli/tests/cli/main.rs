//! The `taograph` program, run as its users run it.

mod commands;
mod dev;
mod harness;
mod import;
mod reading;
mod refusing;
mod round_trip;
mod servers;
