//! Turns an operation's output into text: aligned and coloured for a person, short for a model.

use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Style};
use serde::{Deserialize, Serialize};

use crate::{Kind, Message, Priority, Timestamp, limits, quote};

const STRONG: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const URGENT: Style = AnsiColor::Yellow.on_default();

pub trait Render {
    fn render(&self, page: &mut Page);
}

/// Who reads an answer. It decides how much fits in one, and how it is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reader {
    Person,
    Model,
    Program,
}

impl Reader {
    /// The bytes of mail in one answer.
    pub fn page(self) -> usize {
        if self == Self::Model { limits::MODEL_PAGE } else { limits::PAGE }
    }

    /// How much of a page a message takes.
    pub fn cost(self, message: &Message, now: Timestamp) -> usize {
        if self != Self::Model {
            return message.text.len() + 256 * (1 + message.to.0.len());
        }
        let mut page = Page::new(self, now);
        page.message(message);
        page.text.len()
    }
}

/// Text under way. A person's has colours, which the caller strips when it is not on a terminal.
pub struct Page {
    pub reader: Reader,
    pub now: Timestamp,
    text: String,
}

impl Page {
    pub fn new(reader: Reader, now: Timestamp) -> Self {
        Self { reader, now, text: String::new() }
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn line(&mut self, line: impl Display) {
        let _ = writeln!(self.text, "{line}");
    }

    /// A line of lesser importance.
    pub fn aside(&mut self, line: impl Display) {
        match self.reader {
            Reader::Person => self.line(format_args!("{FAINT}{line}{FAINT:#}")),
            _ => self.line(line),
        }
    }

    /// Rows in columns. A model gets no padding.
    pub fn table<const N: usize>(&mut self, rows: impl IntoIterator<Item = [String; N]>) {
        let rows: Vec<_> = rows.into_iter().collect();
        let widths: [usize; N] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        for row in &rows {
            let cells = row.iter().zip(widths);
            let cells: Vec<_> = match self.reader {
                Reader::Person => {
                    cells.filter(|(_, width)| *width > 0).map(|(cell, width)| format!("{cell:width$} ")).collect()
                }
                _ => cells.filter(|(cell, _)| !cell.is_empty()).map(|(cell, _)| cell.clone()).collect(),
            };
            self.line(cells.join(" ").trim_end());
        }
    }

    pub fn message(&mut self, message: &Message) {
        self.message_from(message, 0);
    }

    /// A message without the first `offset` bytes of its text.
    pub fn message_from(&mut self, message: &Message, offset: usize) {
        if self.reader != Reader::Person {
            quote::frame(&mut self.text, message, offset, limits::MODEL_TEXT, self.now);
            return self.text.push('\n');
        }
        let (id, (from, to)) = (message.id, message.route());
        let today = message.at.local("%F") == self.now.local("%F");
        let time = message.at.local(if today { "%T" } else { "%F %T" });
        let _ = write!(self.text, "{STRONG}{from}{STRONG:#} → {to}  {FAINT}{time}  {id}");
        if let Some(question) = message.reply_to {
            let _ = write!(self.text, "  re {question}");
        }
        if let Some(earlier) = message.supersedes {
            let _ = write!(self.text, "  supersedes {earlier}");
        }
        if let Some(outsider) = &message.after_reading {
            let _ = write!(self.text, "  after reading {outsider}");
        }
        if message.retracted_at.is_some() {
            self.text.push_str("  retracted");
        }
        let _ = write!(self.text, "{FAINT:#}");
        if message.priority == Priority::Now && message.from_kind != Kind::Notice {
            let _ = write!(self.text, "  {URGENT}now{URGENT:#}");
        }
        self.text.push('\n');
        self.quoted(&message.text[message.text.floor_char_boundary(offset)..]);
    }

    /// Someone's words, for a person. The bar keeps them from passing for a line of moot's, even where lines wrap.
    pub fn quoted(&mut self, text: &str) {
        for line in quote::printable(text).lines() {
            self.line(format_args!("{FAINT}│{FAINT:#} {line}"));
        }
    }
}

/// "1 message", "2 messages".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "2 unread". A count that stopped at its limit gets a plus.
pub fn unread(number: usize) -> String {
    format!("{number}{} unread", if number >= limits::COUNTED { "+" } else { "" })
}
