//! Every test that drives the real `moot` binary, in one test binary.

mod harness;
mod real;
mod waking;
