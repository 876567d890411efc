//! A hub in this process, on each database, and scripted machines that reach it over TLS and WebSocket.

mod entering;
mod following;
mod handshake;
mod hub;
mod lifecycle;
mod machine;
mod submitting;
mod wire;
