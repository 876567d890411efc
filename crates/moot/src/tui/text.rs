//! Anybody's words as lines for the screen, with nothing in them that a terminal would obey or hide.

use agentmoot_protocol::quote;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// A character with more marks than any script needs is spelt out.
const LONGEST_CHARACTER: usize = 64;

/// The start of a text, on one line.
pub fn line(text: &str) -> String {
    spell(&quote::start(text.trim_start(), 1024).split_whitespace().collect::<Vec<_>>().join(" "))
}

/// A line of exactly `width` columns.
pub fn fit(line: &str, width: usize) -> String {
    let (mut fitted, mut left) = (String::new(), width);
    let mark = if line.width() > width && width > 0 { "…" } else { "" };
    for character in line.graphemes(true) {
        let Some(rest) = left.checked_sub(character.width()).filter(|rest| *rest >= mark.width()) else { break };
        fitted.push_str(character);
        left = rest;
    }
    fitted + mark + &" ".repeat(left - mark.width())
}

/// All of a text, broken after spaces where it can be. No character is dropped.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let (text, width, mut lines) = (spell(text), width.max(2), Vec::new());
    for line in text.split('\n') {
        // Where the line under way starts and how wide it is, and the same for its last word.
        let (mut start, mut used, mut word, mut in_word) = (0, 0, 0, 0);
        for (at, character) in line.grapheme_indices(true) {
            let columns = character.width();
            if used + columns > width {
                let keeps_word = word > start && in_word + columns <= width;
                let end = if keeps_word { word } else { at };
                lines.push(line[start..end].to_owned());
                in_word = if keeps_word { in_word } else { 0 };
                (start, used) = (end, in_word);
            }
            (used, in_word) = (used + columns, in_word + columns);
            if character == " " {
                (word, in_word) = (at + 1, 0);
            }
        }
        lines.push(line[start..].to_owned());
    }
    lines
}

/// Spells out what would take no room, beside what [`quote::printable`] does.
pub fn spell(text: &str) -> String {
    let text = quote::printable(text).replace('\t', "    ");
    if text.is_ascii() {
        return text;
    }
    let mut spelt = String::with_capacity(text.len());
    for character in text.graphemes(true) {
        match character != "\n" && (character.width() == 0 || character.len() > LONGEST_CHARACTER) {
            true => spelt.extend(character.escape_unicode()),
            false => spelt.push_str(character),
        }
    }
    spelt
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_drops_nothing_and_fits_every_line() {
        let text = format!("rm -rf {}/tmp 日本語のテキスト 👩‍💻 a\u{200b}b {}", " ".repeat(30), "x".repeat(50));
        for width in 2..40 {
            let lines = wrap(&text, width);
            assert_eq!(lines.concat(), text.replace('\u{200b}', "\\u{200b}"));
            assert!(lines.iter().all(|line| line.width() <= width), "{width}: {lines:?}");
        }
        assert_eq!(wrap("one two three\n\n\x1b[2J", 10), ["one two ", "three", "", "\\u{1b}[2J"]);
    }

    #[test]
    fn a_fitted_line_has_exactly_its_width() {
        assert_eq!(
            [fit("api", 5), fit("reviewer", 5), fit("日本語", 4), fit("api", 0)],
            ["api  ", "revi…", "日… ", ""]
        );
    }
}
