//! A client's permission prompt on its way to the person, and their answer on its way back.

use serde::{Deserialize, Serialize};

use crate::ops::approvals::Verdict;
use crate::{Id, Timestamp, limits, quote};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prompt {
    /// The same for a repeat after a lost connection, and for nothing else.
    pub key: Id,
    pub tool: String,
    /// What the tool would be given, as text for the person.
    pub input: String,
    /// Part of the input is missing, so it cannot be approved from here.
    pub is_cut: bool,
    pub via: Via,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    /// A hook, which has the input itself and can give the model a reason.
    Hook {
        /// The hook that reports this call's end gives the same id.
        call: Id,
    },
    /// An MCP channel, which has the client's preview and takes a bare yes or no.
    Channel,
}

impl Prompt {
    pub fn new(tool: &str, input: &str, via: Via) -> Self {
        // A shell gives meaning to a carriage return that a display drops before a line feed.
        let input = input.replace('\r', "\\u{d}");
        let is_cut = input.len() > limits::PROMPT;
        let input = if is_cut { quote::start(&input, limits::PROMPT_START).into() } else { input };
        Self { key: Id::fresh(Timestamp::now()), tool: quote::start(tool, limits::LABEL).into(), input, is_cut, via }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub verdict: Verdict,
    /// The person's note with a denial.
    pub reason: Option<String>,
}
