//! The contract of the API: its codes, limits and tokens, and what a cluster keeps.

mod caching;
mod deadlines;
mod limits;
mod refusals;
mod schema;
mod services;
mod storage;
mod tokens;
