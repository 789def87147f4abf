//! Failures that similar systems have had, or that this design invites. Each test is named for the
//! failure that it rules out.

mod fills;
mod leaders;
mod links;
mod lists;
mod overload;
mod restores;
mod writes;
