//! The words for a terminal: its size, screen and keys, and how its program is doing.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::string_type::string_type;
use crate::{Code, Error, Result, limits, quote};

/// Set in a session that an agent spawned. Whatever has it counts as an agent.
pub const SPAWNED_BY: &str = "MOOT_SPAWNED_BY";
/// Set in every session.
pub const SESSION_ID: &str = "MOOT_SESSION_ID";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SessionStatus {
    Running,
    Dead,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SessionActivity {
    Active,
    Idle,
    /// For input.
    Waiting,
    /// tmux does not answer.
    Unknown,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    #[strum(to_string = "exit {0}")]
    Code(i32),
    #[strum(to_string = "signal {0}")]
    Signal(i32),
}

/// Written as `80x24`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

impl Size {
    /// The size of a session that nobody looks at.
    pub const USUAL: Self = Self { columns: 120, rows: 40 };

    /// The nearest size that a session can have.
    pub fn new(columns: u16, rows: u16) -> Self {
        Self { columns: columns.clamp(2, limits::SCREEN), rows: rows.clamp(2, limits::SCREEN) }
    }

    /// The largest that fits in both.
    pub fn within(self, other: Self) -> Self {
        Self { columns: self.columns.min(other.columns), rows: self.rows.min(other.rows) }
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split_once('x').and_then(|(columns, rows)| columns.parse().ok().zip(rows.parse().ok()));
        numbers.map(|(columns, rows)| Self::new(columns, rows)).ok_or_else(|| {
            let problem = format!("{:?} is not a size", quote::start(text, 40));
            Code::InvalidInput.error(problem, "Give columns and rows, as in 80x24.")
        })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.columns, self.rows)
    }
}

string_type!(Size);

/// What a terminal shows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Screen {
    pub size: Size,
    /// From the top. Their only escapes are those for colours and styles, which carry on into the next line.
    pub lines: Vec<String>,
    /// The column and row of the text cursor, from 0, if it shows.
    pub caret: Option<(u16, u16)>,
}

impl Screen {
    /// For a terminal that is gone.
    pub fn blank() -> Self {
        Self { size: Size::USUAL, lines: Vec::new(), caret: None }
    }

    /// With nothing in it that a terminal would obey but colours and styles. Another machine could send
    /// anything, and newer versions of tmux pass on links, which a program could aim anywhere.
    pub fn vetted(self) -> Self {
        Self { lines: self.lines.iter().take(self.size.rows.into()).map(|line| styled(line)).collect(), ..self }
    }
}

fn styled(line: &str) -> String {
    let mut parts = line.split('\x1b');
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let parameters = part.strip_prefix('[').map(|rest| rest.trim_start_matches(|c| matches!(c, '0'..=';')));
        match (parameters, part.strip_prefix('\\')) {
            (Some(rest), _) if rest.starts_with('m') => kept.extend(["\x1b", part]),
            (_, Some(text)) => kept.push_str(text),
            _ => {}
        }
    }
    kept.retain(|c| matches!(c, '\x1b' | '\t') || !c.is_control());
    kept
}

/// A key by its name, or a letter, digit or one of `@[\]^_/`, after any of `C-`, `M-` and `S-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key(String);

const KEYS: &str = "Enter Escape Tab BTab BSpace Space Up Down Left Right Home End PageUp PageDown Insert Delete \
                    F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 F11 F12";

impl Key {
    pub fn enter() -> Self {
        Self("Enter".into())
    }
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bare = ["C-", "M-", "S-"].iter().fold(text, |rest, held| rest.strip_prefix(held).unwrap_or(rest));
        let is_plain = matches!(bare.as_bytes(), [one] if one.is_ascii_alphanumeric() || b"@[\\]^_/".contains(one));
        let named = KEYS.split(' ').find(|name| name.eq_ignore_ascii_case(bare));
        let key = named.or(is_plain.then_some(bare)).ok_or_else(|| {
            Code::InvalidInput.error(
                format!("{:?} is not a key", quote::start(text, 40)),
                format!("Use a letter or one of these, after any of C-, M- and S- in that order: {KEYS}."),
            )
        })?;
        Ok(Self(format!("{}{key}", &text[..text.len() - bare.len()])))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

string_type!(Key);

/// Splits `KEY=VALUE`. An error never repeats the value, which may be a secret.
pub fn check_variable(pair: &str) -> Result<(String, String)> {
    let refuse = |problem: String| {
        let hint = "Write it as KEY=VALUE, with a key of letters, digits and '_' that starts with no digit.";
        Err(Code::InvalidEnv.error(problem, hint))
    };
    let Some((key, value)) = pair.split_once('=') else { return refuse("a variable has no '='".into()) };
    let starts_well = key.starts_with(|c: char| !c.is_ascii_digit());
    if !starts_well || !key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return refuse(format!("{:?} cannot name a variable", quote::start(key, limits::NAME)));
    }
    if value.contains('\0') || pair.len() > limits::ARGUMENT {
        let problem = format!("{} holds a NUL, or over {} bytes", quote::start(key, limits::NAME), limits::ARGUMENT);
        return Err(Code::InvalidEnv.error(problem, "Put the value in a file, and pass the path."));
    }
    Ok((key.into(), value.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_screen_keeps_its_text_and_styles_and_commands_no_terminal() {
        let link = "\x1b[1;38:5:2mgo\x1b]8;;https://example.com\x1b\\\there\x1b]8;;\x1b\\\x0e!\x1b[0m";
        let orders = "\u{9b}6n\r\n\x1b]52;c;eA==\x07\x1b[2J\x1b[>4;2m";
        let lines = [link, orders, "past the last row"].map(String::from).into();
        let screen = Screen { size: Size::new(80, 2), lines, caret: None }.vetted();
        assert_eq!(screen.lines, ["\x1b[1;38:5:2mgo\there!\x1b[0m", "6n"]);
    }
}
