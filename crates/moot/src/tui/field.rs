//! A text that is being typed, with the usual editing keys.

use agentmoot_protocol::{Code, Result, limits};
use crossterm::event::{Event, KeyEvent};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

#[derive(Default)]
pub struct Field(Input);

impl Field {
    pub fn new(text: impl Into<String>) -> Self {
        Self(Input::new(text.into()))
    }

    pub fn text(&self) -> &str {
        self.0.value()
    }

    pub fn take(&mut self) -> String {
        self.0.value_and_reset()
    }

    /// What stands before the cursor, and what after.
    pub fn halves(&self) -> (&str, &str) {
        let text = self.text();
        text.split_at(text.char_indices().nth(self.0.cursor()).map_or(text.len(), |(at, _)| at))
    }

    pub fn press(&mut self, key: KeyEvent) {
        self.0.handle_event(&Event::Key(key));
    }

    pub fn break_line(&mut self) {
        self.0.handle(InputRequest::InsertChar('\n'));
    }

    pub fn paste(&mut self, text: &str) -> Result<()> {
        if self.text().len() + text.len() > limits::TEXT {
            return Err(
                Code::TooLarge.error("that paste is over the limit of 1 MiB", "Put it in a file and send the path.")
            );
        }
        // Terminals paste a line break as a carriage return.
        let (text, (before, after)) = (text.replace("\r\n", "\n").replace('\r', "\n"), self.halves());
        self.0 = Input::new([before, &text, after].concat()).with_cursor(self.0.cursor() + text.chars().count());
        Ok(())
    }
}
