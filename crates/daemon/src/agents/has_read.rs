//! Whose words an agent has read, for its own mail to name.

use std::sync::{Arc, Mutex, PoisonError};

use agentmoot_protocol::{Address, Level, Message, Name};

use crate::teams::Levels;

/// The team that their words came through, unless a local agent passed them on, and who they are.
type Outsider = (Option<Name>, Address);

/// The last outsider whose words an agent was shown since its person spoke.
/// The threads that read its history share it.
#[derive(Clone, Default)]
pub struct HasRead(Arc<Mutex<Option<Outsider>>>);

impl HasRead {
    /// Notes a message that is an outsider's, or was written after reading one's.
    pub fn note(&self, levels: &Levels, message: &Message) {
        let outsider = if levels.is_outsiders(message) { Some(&message.from) } else { message.after_reading.as_ref() };
        if let Some(outsider) = outsider.filter(|_| message.level != Some(Level::Mute)) {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((message.mesh.clone(), outsider.clone()));
        }
    }

    pub fn last(&self) -> Option<Outsider> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
