//! Every test that drives the real `moot` binary, in one test binary.

mod client;
mod conversations;
mod crashes;
mod delivery;
mod faults;
mod fleets;
mod fuzz;
mod guards;
mod harness;
mod identity;
mod install;
mod lifecycle;
mod mcp;
mod model;
mod operations;
mod prompts;
mod real;
mod searching;
mod sessions;
mod status;
mod storage;
mod teams;
mod tui;
mod typing;
mod waking;
