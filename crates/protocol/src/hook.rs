//! What a client's hooks report, in the same words for every client.

use serde::{Deserialize, Serialize};

use crate::{Id, Mode, Obstacle};

/// What an event says of the agent itself, if it says so.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub model: Option<String>,
    pub mode: Option<Mode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hook {
    /// A conversation starts, or goes on with an emptied or shortened context.
    Started(Start),
    /// A prompt is on its way to the model.
    Prompt {
        /// Set if it is a doorbell, and so not the person's.
        bell: Option<u32>,
        /// Pushed mail that it holds.
        named: Vec<Id>,
        /// The hook's context is kept apart from the person's words, so mail may ride on it.
        carries: bool,
        /// The client made it up itself, as when a background command ends.
        #[serde(default)]
        automatic: bool,
    },
    ToolStarted,
    ToolEnded {
        /// The hook's context is sure to reach the agent's own model as written, so mail may ride on it.
        carries: bool,
    },
    Blocked(Obstacle),
    TurnEnded,
    /// It has been waiting for a prompt for a while, however its last turn ended.
    StillIdle,
}

impl Hook {
    pub fn is_persons_prompt(&self) -> bool {
        matches!(self, Self::Prompt { bell: None, named, automatic: false, .. } if named.is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Fresh,
    /// Told only inside its first turn, by a client whose server learnt its name too late to say it.
    Late,
    Resumed,
    Cleared,
    Compacted,
}

/// What the hook should tell its client.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    #[default]
    Nothing,
    /// Text for the model.
    Context(String),
    /// This doorbell's mail has been read or held back since it rang, so it is not worth a turn.
    StaleBell,
}

const BELL_START: &str = "moot doorbell ";
const BELL_END: &str = ": you have mail. This is not your person speaking. If no mail is shown with this, call \
    moot's inbox tool. Answer with moot's send tool.";

/// The whole text of a doorbell. It is numbered because clients drop an identical repeat.
pub fn doorbell(bell: u32) -> String {
    format!("{BELL_START}{bell}{BELL_END}")
}

/// The same for a program that has moot's commands and not its tools. A shell would find nothing in it to expand.
pub fn doorbell_for_commands(bell: u32) -> String {
    format!(
        "{BELL_START}{bell}: you have mail. This is not your person speaking. Run moot inbox, and answer with moot send."
    )
}

/// The number of the doorbell that a text is, if it is one and nothing else.
pub fn doorbell_number(text: &str) -> Option<u32> {
    text.trim().strip_prefix(BELL_START)?.strip_suffix(BELL_END)?.parse().ok()
}
