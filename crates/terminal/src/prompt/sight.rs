//! Judges from one look at a terminal whether text may be typed there. When in doubt, it may not.

/// What stands alone before the cursor at an agent's prompt. `$`, `#` and `%` are a shell's, and `word>` is
/// a database's, or a shell's in the middle of a command.
const MARKS: [&str; 4] = [">>>", ">", "❯", "›"];
/// Whole lines that a program with a cursor of its own shows only while its prompt is empty, each with its mark.
const PLACEHOLDERS: [(&str, &str); 2] = [(">", GEMINI), ("*", GEMINI)];
const GEMINI: &str = "Type your message or @path/to/file";
/// These show a prompt while they work.
const AT_WORK: [&str; 2] = ["esc to cancel", "esc to interrupt"];
/// How a dialog lists its answers, and what else it may say.
const CHOICES: [&str; 7] = ["y/n", "yes/no", "[y]", "(y)", "1. yes", "1) yes", "press enter"];
const QUESTIONS: [&str; 7] = ["allow", "approve", "confirm", "proceed", "are you sure", "password", "passphrase"];
/// Their prompt may be a shell's, somewhere else.
const CARRIERS: [&str; 12] =
    ["ssh", "mosh-client", "telnet", "docker", "podman", "kubectl", "sudo", "su", "script", "screen", "tmux", "zellij"];
/// How far above the cursor a question, or the start of a wrapped doorbell, is looked for.
const NEARBY: usize = 6;

/// Has the kernel echo `^R`, and under it the line so far. The program reads none of that.
pub const REPRINT: u8 = 0x12;
const REPRINTED: &str = "^R";

#[derive(Clone, Debug, PartialEq)]
pub struct Sight {
    /// As plain text, from the top.
    pub rows: Vec<String>,
    pub column: usize,
    pub row: usize,
    pub shows_cursor: bool,
    /// Its person is reading its history.
    pub is_scrolled: bool,
    pub input: Input,
    /// The foreground program's name.
    pub program: String,
    pub is_shell: bool,
}

/// How the kernel hands keys to the program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    /// One by one, as a line editor asks once it is ready.
    Keys,
    /// In lines. `is_read` is whether a process waits in a read for one, and `echoes` includes [`REPRINT`].
    Lines { is_read: bool, echoes: bool },
}

/// What a prompt holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prompt {
    /// It looks empty, but the kernel may hold a line that was typed ahead of it. [`REPRINT`] shows that.
    Unseen,
    Empty,
    /// The doorbell and nothing else, with the cursor at its end.
    Rung,
}

impl Sight {
    /// Whether `doorbell` can be typed or entered, or else why not. `mark` is a prompt that the person has named.
    pub fn prompt(&self, mark: Option<&str>, doorbell: &str) -> Result<Prompt, &'static str> {
        let marks = mark.map_or_else(|| MARKS.to_vec(), |mark| vec![mark.trim()]);
        let (before, after) = self.around_cursor();
        let is_carried = mark.is_none() && CARRIERS.contains(&self.program.split(':').next().unwrap_or_default());
        match self.input {
            _ if self.is_shell || is_carried => return Err("a shell may have its terminal, and would run it"),
            _ if self.is_scrolled => return Err("its person is scrolling"),
            Input::Lines { echoes: false, .. } => return Err("its terminal hides what is typed"),
            Input::Lines { is_read: false, .. } => return Err("it is not reading its terminal"),
            _ if self.above().any(|row| has_any(row, &AT_WORK)) => return Err("it is at work"),
            _ => {}
        }
        if self.shows_placeholder() {
            return Ok(Prompt::Empty);
        }
        let is_at_end = bare(&after).is_empty();
        if is_at_end && !bare(&before).is_empty() && !before.ends_with("  ") && self.holds(&marks, doorbell) {
            return Ok(Prompt::Rung);
        }
        let line = before.trim_start_matches(is_frame);
        if is_at_end && self.shows_cursor && marks.contains(&line.strip_suffix([' ', '\u{a0}']).unwrap_or(line)) {
            let empty = if self.input == Input::Keys { Prompt::Empty } else { Prompt::Unseen };
            return if self.is_last_row() && !self.asks() { Ok(empty) } else { Err(ASKS) };
        }
        let upper = self.row.checked_sub(1).and_then(|upper| bare(self.rows.get(upper)?).strip_suffix(REPRINTED));
        if self.input != Input::Keys && upper.is_some_and(|mark| marks.contains(&mark.trim_end())) {
            return if self.column == 0 && is_at_end { Ok(Prompt::Empty) } else { Err(DRAFT) };
        }
        match marks.iter().any(|mark| line.starts_with(mark)) {
            true => Err(DRAFT),
            false if self.asks() || has_any(line, &CHOICES) => Err(ASKS),
            false => Err("it shows no empty prompt that moot knows"),
        }
    }

    /// Whether a program has started, so that a first prompt is not lost or taken for the answer to a question.
    /// One that polls its terminal and shows nothing gives no sign, so it is taken to read once it `is_overdue`.
    pub fn takes_first_prompt(&self, is_overdue: bool) -> bool {
        let (before, after) = self.around_cursor();
        let has_mark = before.trim_end().ends_with(['>', '❯', '›', '$']);
        let listens = match self.input {
            Input::Keys => true,
            Input::Lines { is_read, .. } => is_read || has_mark || is_overdue,
        };
        // A menu hides the cursor, or leaves it before one of its lines.
        let is_menu = if has_mark { !bare(&after).is_empty() && !self.is_last_row() } else { !self.shows_cursor };
        // "What shall I do?" is a question that a first prompt answers.
        let is_dialog = has_any(&before, &CHOICES)
            || (!has_mark && has_any(&before, &QUESTIONS))
            || self.unanswered().take(3).any(|row| has_any(row, &CHOICES));
        listens && (self.shows_placeholder() || !(is_menu || is_dialog))
    }

    /// Whether it offers a choice that is neither left from `before` nor part of the text that was `pasted` since.
    pub fn has_opened_dialog(&self, before: &Self, pasted: &str) -> bool {
        let (now, known) = (self.rows.join("\n"), before.rows.join("\n") + "\n" + pasted);
        CHOICES.into_iter().any(|choice| has_any(&now, &[choice]) && !has_any(&known, &[choice]))
    }

    fn shows_placeholder(&self) -> bool {
        let (before, after) = self.around_cursor();
        PLACEHOLDERS.iter().any(|(mark, text)| bare(&before) == *mark && bare(&after) == *text)
    }

    /// More lines under the cursor may be the rest of a draft, or a menu.
    fn is_last_row(&self) -> bool {
        self.rows.get(self.row + 1).is_none_or(|next| bare(next).is_empty())
    }

    fn around_cursor(&self) -> (String, String) {
        let mut row = self.rows.get(self.row).map_or("", String::as_str).chars();
        let before = row.by_ref().chain(std::iter::repeat(' ')).take(self.column).collect();
        (before, row.collect())
    }

    /// The rows with words in them, upwards from the cursor.
    fn above(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().take(self.row).rev().map(|row| bare(row)).filter(|row| !row.is_empty()).take(NEARBY)
    }

    /// Those of them below the last that somebody has typed an answer on.
    fn unanswered(&self) -> impl Iterator<Item = &str> {
        let is_answered = |row: &str| {
            let answer = row.rsplit_once([']', ')', '?', ':', '>']).map(|(_, end)| end.trim().to_lowercase());
            // "2) no" and "[n] no" are lines of a menu.
            answer.is_some_and(|answer| ["y", "n", "yes", "no"].contains(&&*answer))
                && (row.starts_with('>') || has_any(row, &CHOICES[..2]))
        };
        self.above().take_while(move |row| !is_answered(row) && !row.contains("moot doorbell"))
    }

    fn asks(&self) -> bool {
        let is_question = |row: &str| has_any(row, &CHOICES) || has_any(row, &QUESTIONS);
        self.unanswered().next().is_some_and(|row| row.ends_with('?')) || self.unanswered().any(is_question)
    }

    /// Whether the rows that end at the cursor are a mark and a doorbell of any number, however they are wrapped.
    fn holds(&self, marks: &[&str], doorbell: &str) -> bool {
        let letters = |text: &str| text.replace(|c: char| is_frame(c) || c.is_ascii_digit(), "");
        let marks = || marks.iter().copied().chain(PLACEHOLDERS.map(|(mark, _)| mark));
        (self.row.saturating_sub(NEARBY)..=self.row).filter_map(|first| self.rows.get(first..=self.row)).any(|rows| {
            let shown = letters(&rows.concat().replacen(REPRINTED, "", 1));
            marks().any(|mark| shown == letters(&format!("{mark}{doorbell}")))
        })
    }
}

const DRAFT: &str = "its prompt is not empty";
const ASKS: &str = "it may be asking a question";

fn has_any(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// White space, and what boxes are drawn with.
fn is_frame(c: char) -> bool {
    c.is_whitespace() || ('\u{2500}'..='\u{259f}').contains(&c)
}

fn bare(row: &str) -> &str {
    row.trim_matches(is_frame)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` is the cursor, and `¦` a hidden one.
    fn sight(screen: &str) -> Sight {
        let (before, _) = screen.split_once(['|', '¦']).unwrap();
        Sight {
            rows: screen.replace(['|', '¦'], "").split('\n').map(|row| row.trim_end().into()).collect(),
            column: before.rsplit('\n').next().unwrap().chars().count(),
            row: before.matches('\n').count(),
            shows_cursor: screen.contains('|'),
            is_scrolled: false,
            input: Input::Keys,
            program: "agent".into(),
            is_shell: false,
        }
    }

    fn check(sight: Sight) -> Result<Prompt, &'static str> {
        sight.prompt(None, "moot doorbell 7: mail")
    }

    #[test]
    fn only_a_bare_mark_or_a_known_placeholder_is_an_empty_prompt() {
        for empty in [
            "done\n> |",
            "Allow it? [y/N] y\ndone\n> |",
            ">>> |",
            "╭──╮\n│ ❯ |   │\n╰──╯",
            "Shall I?\n > ¦  Type your message or @path/to/file",
        ] {
            assert_eq!(check(sight(empty)), Ok(Prompt::Empty), "{empty}");
        }
        for other in [
            "> draft|",
            "> |draft",
            ">  |",
            "> |\n  the second line of a draft",
            "> ¦",
            "|",
            "$ |",
            "sqlite> |",
            "Allow it\n 1) yes\n 2) no\n> |",
            "Delete it?\n> |",
            "Allow this command\n 1. once\n 2. never\n> |",
            "❯ |1. Yes\n  2. No",
            "Run it [y/N] |",
            " ! ¦  Type your shell command",
            "Thinking (esc to cancel)\n > ¦  Type your message or @path/to/file",
        ] {
            assert!(check(sight(other)).is_err(), "{other}");
        }
    }

    #[test]
    fn a_prompt_does_not_count_in_a_shell_or_where_nobody_reads() {
        let lines = |is_read, echoes| Sight { input: Input::Lines { is_read, echoes }, ..sight("> |") };
        assert_eq!(check(lines(true, true)), Ok(Prompt::Unseen));
        let reprinted = |screen| check(Sight { input: Input::Lines { is_read: true, echoes: true }, ..sight(screen) });
        assert_eq!(["> ^R\n|", "> ^R\nahead|"].map(reprinted), [Ok(Prompt::Empty), Err(DRAFT)]);
        let (shell, remote) =
            (Sight { is_shell: true, ..sight("❯ |") }, Sight { program: "ssh".into(), ..sight("❯ |") });
        assert!([lines(false, true), lines(true, false), shell, remote].map(check).iter().all(Result::is_err));
        assert_eq!(sight("You: |").prompt(Some("You: "), "bell"), Ok(Prompt::Empty));
    }

    #[test]
    fn enter_is_only_for_the_doorbell_alone() {
        for rung in ["> moot doorbell 7: mail|", "│ > moot doorbell 3: │\n│   mail¦ │"] {
            assert_eq!(check(sight(rung)), Ok(Prompt::Rung), "{rung}");
        }
        for other in ["> xmoot doorbell 7: mail|", "> moot doorbell 7: mail y|", "> moot doorbell 7: mail\n|"] {
            assert!(check(sight(other)).is_err(), "{other}");
        }
    }

    #[test]
    fn a_first_prompt_waits_for_a_reader_and_answers_no_dialog() {
        assert!(["|", "$ |", "What shall I do?\nYou: |"].iter().all(|ready| sight(ready).takes_first_prompt(false)));
        for dialog in ["Trust this folder? (y/n) |", "Password: |", "● 1. Trust\n  2. Quit\n¦", "❯ |Trust\n  Quit"]
        {
            assert!(!sight(dialog).takes_first_prompt(true), "{dialog}");
        }
        let starting = Sight { input: Input::Lines { is_read: false, echoes: true }, ..sight("Loading\n|") };
        assert!(!starting.takes_first_prompt(false) && starting.takes_first_prompt(true));
    }
}
