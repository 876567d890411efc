//! The messages of one conversation, as rows that scroll. It knows which rows have been on the screen.

use std::collections::VecDeque;

use agentmoot_protocol::{Id, Message, limits};

use super::text;

/// What is kept of a conversation that goes on and on.
const MOST: usize = 2_000;
const MOST_BYTES: usize = 2 * limits::PAGE;

#[derive(Default)]
pub struct Transcript {
    entries: VecDeque<Entry>,
    /// `None` follows the newest.
    top: Option<Spot>,
    /// The first row in sight.
    first: Spot,
    width: usize,
    height: usize,
    /// The daemon has earlier messages.
    pub has_earlier: bool,
}

/// A message, and a row of it. Row 0 is its heading.
type Spot = (usize, usize);

struct Entry {
    message: Message,
    /// Wrapped when first needed.
    lines: Vec<String>,
    shown: Vec<bool>,
}

impl Entry {
    fn new(message: Message) -> Self {
        Self { message, lines: Vec::new(), shown: Vec::new() }
    }

    fn rows(&mut self, width: usize) -> usize {
        if self.lines.is_empty() {
            self.lines = text::wrap(self.message.text.trim_end(), width);
            self.shown = vec![false; self.lines.len()];
        }
        1 + self.lines.len()
    }
}

impl Transcript {
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.entries.iter().map(|entry| &entry.message)
    }

    pub fn prepend(&mut self, messages: Vec<Message>) {
        self.top.iter_mut().for_each(|(index, _)| *index += messages.len());
        messages.into_iter().rev().for_each(|message| self.entries.push_front(Entry::new(message)));
    }

    /// Returns false, and adds nothing, if making room would drop what the person is reading.
    pub fn append(&mut self, mut messages: Vec<Message>) -> bool {
        messages.retain(|message| self.messages().all(|known| known.id != message.id));
        let mut bytes: usize = self.messages().chain(&messages).map(|message| message.text.len()).sum();
        while (self.entries.len() + messages.len() > MOST || bytes > MOST_BYTES) && !messages.is_empty() {
            match &mut self.top {
                Some((0, _)) => return false,
                Some((index, _)) => *index -= 1,
                None => {}
            }
            let Some(oldest) = self.entries.pop_front() else { break };
            (bytes, self.has_earlier) = (bytes - oldest.message.text.len(), true);
        }
        self.entries.extend(messages.into_iter().map(Entry::new));
        true
    }

    /// Puts the first such message at the top, and returns whether there is one.
    pub fn seek(&mut self, is_it: impl Fn(&Message) -> bool) -> bool {
        let found = self.messages().position(is_it);
        self.top = found.map(|index| (index, 0));
        found.is_some()
    }

    pub fn page(&self) -> isize {
        self.height.saturating_sub(1).max(1) as isize
    }

    pub fn scroll(&mut self, rows: isize) {
        let bottom = self.bottom();
        self.top = Some(self.step(self.top.unwrap_or(bottom), rows)).filter(|top| *top < bottom);
    }

    pub fn is_at_start(&mut self) -> bool {
        self.top.unwrap_or_else(|| self.bottom()) == (0, 0)
    }

    pub fn is_following(&self) -> bool {
        self.top.is_none()
    }

    fn bottom(&mut self) -> Spot {
        self.step((self.entries.len(), 0), -(self.height as isize))
    }

    fn step(&mut self, (mut index, row): Spot, rows: isize) -> Spot {
        let mut row = row as isize + rows;
        while row < 0 && index > 0 {
            index -= 1;
            row += self.entries[index].rows(self.width) as isize;
        }
        while let Some(rows) = self.entries.get_mut(index).map(|entry| entry.rows(self.width) as isize)
            && row >= rows
        {
            (index, row) = (index + 1, row - rows);
        }
        (index, row.max(0) as usize)
    }

    /// Lays it out for this much room. `is_seen` is whether anybody can see those rows.
    pub fn fit(&mut self, width: usize, height: usize, is_seen: bool) {
        if std::mem::replace(&mut self.width, width) != width {
            self.entries.iter_mut().for_each(|entry| entry.lines.clear());
            self.top.iter_mut().for_each(|(_, row)| *row = 0);
        }
        self.height = height;
        self.scroll(0);
        let mut spot = self.top.unwrap_or_else(|| self.bottom());
        self.first = spot;
        for _ in 0..height {
            let Some(entry) = self.entries.get_mut(spot.0) else { break };
            if let Some(shown) = spot.1.checked_sub(1).and_then(|line| entry.shown.get_mut(line)) {
                *shown |= is_seen;
            }
            spot = self.step(spot, 1);
        }
    }

    /// The rows in sight: a message's heading, or a line of its text.
    pub fn visible(&self) -> impl Iterator<Item = (&Message, Option<&str>)> {
        let rows = self.entries.iter().skip(self.first.0).flat_map(|entry| {
            let lines = entry.lines.iter().map(|line| Some(line.as_str()));
            std::iter::once(None).chain(lines).map(|line| (&entry.message, line))
        });
        rows.skip(self.first.1).take(self.height)
    }

    /// The messages of which every line has been on the screen.
    pub fn shown_whole(&self) -> impl Iterator<Item = Id> {
        let is_whole = |entry: &&Entry| !entry.shown.is_empty() && !entry.shown.contains(&false);
        self.entries.iter().filter(is_whole).map(|entry| entry.message.id)
    }
}

#[cfg(test)]
mod tests {
    use agentmoot_protocol::{Kind, Timestamp};

    use super::*;

    fn messages(numbers: std::ops::Range<usize>) -> Vec<Message> {
        let message = |text: String| {
            let blank = Message::blank(
                Id::derived(&text),
                "a".parse().unwrap(),
                Kind::Agent,
                "#c".parse().unwrap(),
                Timestamp(0),
            );
            Message { text, ..blank }
        };
        numbers.map(|number| message(number.to_string())).collect()
    }

    fn texts(transcript: &mut Transcript) -> Vec<String> {
        transcript.fit(20, 4, true);
        transcript.visible().filter_map(|(_, line)| line.map(Into::into)).collect()
    }

    #[test]
    fn what_is_being_read_stays_put_while_messages_come_at_both_ends() {
        let mut transcript = Transcript::default();
        transcript.prepend(messages(10..20));
        assert_eq!(texts(&mut transcript), ["18", "19"]);
        transcript.scroll(-6);
        transcript.prepend(messages(0..10));
        assert!(transcript.append(messages(15..MOST + 10)));
        assert_eq!(texts(&mut transcript), ["15", "16"]);
        assert!(!transcript.append(messages(MOST + 10..MOST + 20)));
        assert_eq!(texts(&mut transcript), ["15", "16"]);
        assert_eq!(transcript.shown_whole().count(), 4);
    }
}
