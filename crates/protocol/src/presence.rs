use serde::{Deserialize, Serialize};
use strum::Display;

/// What an agent is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Blocked,
    Working,
    Idle,
    Dnd,
    Offline,
}

/// What a running agent is reported to be doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Idle,
    Working,
    Blocked(Obstacle),
    /// Its terminal has closed, though its server lingers. It is offline, and its name is free.
    Gone,
}

/// What a blocked agent waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    #[strum(to_string = "a dialog")]
    Dialog,
    #[strum(to_string = "a usage limit")]
    UsageLimit,
    #[strum(to_string = "a login")]
    Login,
}

/// Why mail does not wake an agent until its person resumes that. The strictest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    #[strum(to_string = "wakes are paused")]
    Paused,
    #[strum(to_string = "over the machine's daily wake budget")]
    Daily,
    #[strum(to_string = "over its hourly wake budget")]
    Hourly,
    #[strum(to_string = "the loop breaker has tripped")]
    Loop,
}

impl Halt {
    /// Why a message has come no further.
    pub fn reason(self) -> String {
        format!("{self}; it waits for `moot wakes resume`")
    }
}

/// How much an agent's client lets it do unasked, from the strictest to the loosest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// It only reads and plans.
    ReadOnly,
    /// A person, a rule or a reviewing model checks what it does, as in every client's default.
    Checked,
    Unchecked,
}
