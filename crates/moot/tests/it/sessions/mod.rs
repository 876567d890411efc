//! Sessions in real tmux, beyond what each operation answers.

mod agents;
mod exactness;
mod helpers;
mod survival;
