//! Drives the real `moot` binary on a scratch machine, with scripted agents in place of real clients.
//!
//! ```ignore
//! let machine = Machine::new();
//! let mut api = machine.agent("api").start();
//! machine.moot("send api 'Which port?'").text();
//! assert!(api.tool("inbox", json!({})).contains("Which port?"));
//! assert_snapshot!(machine.moot("send nobody hi").refusal(), @"...");
//! ```

mod agent;
mod claude;
mod clock;
mod git;
mod host;
mod hub;
mod machine;
mod run;
mod sessions;
mod wait;

pub use self::agent::Agent;
pub use self::claude::Claude;
pub use self::clock::Clock;
pub use self::git::Repository;
pub use self::host::Host;
pub use self::hub::{Hub, catch_up_all};
pub use self::machine::{Machine, listener, signal};
pub use self::run::{Run, Running};
pub use self::wait::{PATIENCE, wait_for, wait_until};

use serde_json::Value;

/// The string under `key` in each item of a JSON list.
#[track_caller]
pub fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    let items = list.as_array().unwrap_or_else(|| panic!("not a list: {list}"));
    items.iter().map(|item| item[key].as_str().unwrap_or_else(|| panic!("no {key} in {item}"))).collect()
}

/// What stands inside each frame of mail in a text for a model.
pub fn bodies(text: &str) -> Vec<String> {
    let frames = text.split("<moot-mail id=").skip(1);
    frames.filter_map(|frame| Some(frame.split_once('\n')?.1.split_once("\n</moot-mail>")?.0.to_owned())).collect()
}
