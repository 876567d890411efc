//! What it means for a text to match a search.

use std::collections::BTreeSet;

use agentmoot_protocol::{Code, Result};
use unicode_normalization::UnicodeNormalization;

/// Trigrams that the index is asked for. More would hardly narrow it down.
const TRIGRAMS: usize = 32;
/// An excerpt is up to four times so many bytes.
const STRIDE: usize = 80;

/// Folded words, at least one. A text matches if each is somewhere in it, even inside a longer word.
pub struct Query(Vec<String>);

impl Query {
    pub fn parse(query: &str) -> Result<Self> {
        let words: Vec<_> = fold(query).split_whitespace().map(String::from).collect();
        if words.is_empty() {
            return Err(
                Code::InvalidInput.error("the query is empty", "Give a word to find; `history` shows everything.")
            );
        }
        Ok(Self(words))
    }

    pub fn matches(&self, text: &str) -> bool {
        let text = fold(text);
        self.0.iter().all(|word| text.contains(word))
    }

    /// An FTS5 expression that every matching text meets, unless all words are too short for one.
    /// It holds only quoted strings, so nothing in a query is syntax.
    pub fn trigrams(&self) -> Option<String> {
        let words: Vec<Vec<char>> = self.0.iter().map(|word| word.chars().collect()).collect();
        let trigrams: BTreeSet<String> = words.iter().flat_map(|word| word.windows(3)).map(String::from_iter).collect();
        let quoted: Vec<_> =
            trigrams.iter().take(TRIGRAMS).map(|part| format!("\"{}\"", part.replace('"', "\"\""))).collect();
        (!quoted.is_empty()).then(|| quoted.join(" AND "))
    }

    /// The part of a long text around the first word, with `…` where it was cut.
    pub fn excerpt(&self, text: &str) -> String {
        if text.len() <= 4 * STRIDE {
            return text.into();
        }
        let part = |from: usize, to: usize| &text[text.floor_char_boundary(from)..text.floor_char_boundary(to)];
        // Folding moves every offset, so the place is found by trying overlapping parts.
        let sought: String = self.0[0].chars().take(STRIDE / 4).collect();
        let found = (0..text.len()).step_by(STRIDE).find(|at| fold(part(*at, at + 2 * STRIDE)).contains(&sought));
        let from = found.unwrap_or(0).saturating_sub(STRIDE);
        let (to, mark) = (from + 4 * STRIDE, |is_cut| if is_cut { "…" } else { "" });
        format!("{}{}{}", mark(from > 0), part(from, to), mark(to < text.len()))
    }
}

/// A text without what a search ignores: case, accents and width. The marks of
/// other scripts stay, since there they make a different letter.
pub fn fold(text: &str) -> String {
    let plain = |c: char| match c {
        'ς' => 'σ',
        // SQLite would take it for the end of the text.
        '\0' => ' ',
        c => c,
    };
    if text.is_ascii() {
        return text.to_ascii_lowercase().replace('\0', " ");
    }
    let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
    text.nfkd().flat_map(char::to_lowercase).filter(|c| !is_accent(c)).map(plain).nfc().collect()
}
