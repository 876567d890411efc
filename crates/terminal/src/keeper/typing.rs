//! Types into terminals: in order for each, and with no pause holding up another.

use std::collections::BTreeSet;

use agentmoot_protocol::terminal::Key;
use agentmoot_protocol::{Code, Id, Result, Timestamp, limits};

use super::Keeper;
use crate::Multiplexer;

pub(super) struct Typing {
    terminal: Id,
    stroke: Id,
    bytes: Vec<u8>,
    keys: Vec<Key>,
    not_before: Timestamp,
    /// How long a long line waits for a program that can take it. It starts when that is first tried.
    until: Option<Timestamp>,
    done: Box<dyn FnOnce(Result<()>) + Send>,
}

impl Typing {
    pub fn timers(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        [&mut self.not_before].into_iter().chain(&mut self.until)
    }
}

impl<M: Multiplexer> Keeper<M> {
    /// Types `text`, in which a newline is Enter, and then `keys`. The same `stroke` again types nothing.
    pub fn enter(
        &mut self,
        terminal: Id,
        stroke: Id,
        text: &str,
        mut keys: Vec<Key>,
        done: impl FnOnce(Result<()>) + Send + 'static,
    ) {
        let mut bytes = text.replace("\r\n", "\r").replace('\n', "\r").into_bytes();
        keys.splice(..0, bytes.pop_if(|last| *last == b'\r').map(|_| Key::enter()));
        let (not_before, done) = (Timestamp(0), Box::new(done));
        self.typing.push(Typing { terminal, stroke, bytes, keys, not_before, until: None, done });
    }

    /// Types what is due, and returns when more is.
    pub(super) fn type_on(&mut self) -> Option<Timestamp> {
        let (mut paused, mut next) = (BTreeSet::new(), Vec::new());
        for mut typing in std::mem::take(&mut self.typing) {
            let is_first = !paused.contains(&typing.terminal);
            match (is_first && typing.not_before <= self.now).then(|| self.attempt(&mut typing).transpose()).flatten() {
                Some(outcome) => (typing.done)(outcome),
                None => {
                    paused.insert(typing.terminal);
                    next.extend(is_first.then_some(typing.not_before));
                    self.typing.push(typing);
                }
            }
        }
        next.into_iter().min()
    }

    /// `None` if there is more to do later.
    fn attempt(&mut self, typing: &mut Typing) -> Result<Option<()>> {
        let longest = typing.bytes.split(|byte| *byte == b'\r').map(<[u8]>::len).max().unwrap_or(0);
        if longest > limits::BUFFERED_LINE && self.cuts_lines(typing.terminal)? {
            if self.now < *typing.until.get_or_insert(self.now + limits::STARTING) {
                typing.not_before = self.now + limits::SOON;
                return Ok(None);
            }
            return Err(Code::TooLarge.error(
                format!("a line has {longest} bytes, and this program's terminal takes {}", limits::BUFFERED_LINE),
                "Nothing was typed. Break the line, or put it in a file.",
            ));
        }
        // Coding agents take an Enter that comes in a burst of text for part of a paste.
        if typing.bytes.is_empty() || typing.keys.first() != Some(&Key::enter()) {
            return self.multiplexer.press(typing.terminal, typing.stroke, &typing.bytes, &typing.keys).map(Some);
        }
        self.multiplexer.press(typing.terminal, typing.stroke, &std::mem::take(&mut typing.bytes), &[])?;
        (typing.stroke, typing.not_before) = (Id::derived(typing.stroke.as_str()), self.now + limits::BEFORE_ENTER);
        Ok(None)
    }

    fn cuts_lines(&mut self, id: Id) -> Result<bool> {
        if self.terminals.get(&id).is_some_and(|terminal| terminal.pane.is_none()) {
            self.pass()?;
        }
        let pane = self.terminals.get(&id).and_then(|terminal| terminal.pane.as_ref());
        Ok(pane.is_some_and(|pane| self.multiplexer.is_line_buffered(pane)))
    }
}
