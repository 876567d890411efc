//! Tests against the real clients, with a scripted model in place of the vendor's.
//!
//! ```ignore
//! Rig::isolated(|rig| {
//!     let api = Claude::install(rig).session("api").start();
//!     api.model.on("ASK-1", Answer::tool("Bash", json!({ "command": "echo RAN-1" })));
//!     api.say("ASK-1");
//!     api.model.request("RAN-1");
//! });
//! ```

mod claude;
mod codex;
mod gemini;
mod model;
mod opencode;
mod pane;
mod person_only;
mod rig;
mod sandbox;
mod sessions;
mod vendors;
mod wire;
