//! moot's MCP server on standard input and output. It holds no rules: it turns tool calls into
//! operations, and carries the daemon's doorbells and pushes to its client.
//!
//! One thread reads the client and one reads the daemon. So calls keep the order in which they were
//! written, and mail is confirmed only after the bytes that hold it have been written.

mod agents;
mod find;
pub mod guide;
mod line;
mod permission;
mod push;
mod rpc;
mod server;
pub mod tools;

pub use self::server::{Options, serve};
