//! What every screen is made of. Colour only ever repeats what words or marks say.

use std::time::Duration;

use agentmoot_protocol::{Span as Length, Timestamp};
use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::tui::field::Field;
use crate::tui::list::List;
use crate::tui::text;

pub const NEEDED: Style = Style::new().yellow().bold();
pub const FAILED: Style = Style::new().red().bold();
pub const FAINT: Style = Style::new().dim();

/// The bytes on each side of a field's cursor that can be in sight.
const NEAR_CURSOR: usize = 4096;

pub struct Canvas<'a, 'b> {
    pub frame: &'a mut Frame<'b>,
    pub now: Timestamp,
    pub next_tick: Option<Timestamp>,
}

impl<'a, 'b> Canvas<'a, 'b> {
    pub fn new(frame: &'a mut Frame<'b>, now: Timestamp) -> Self {
        Self { frame, now, next_tick: None }
    }

    /// The time since a moment. It counts no seconds, so that an idle screen is seldom painted.
    pub fn age(&mut self, since: Timestamp) -> String {
        let seconds = Duration::from(self.now - since).as_secs() as i64;
        let (unit, letter) =
            [(86_400, 'd'), (3600, 'h')].into_iter().find(|(unit, _)| seconds >= *unit).unwrap_or((60, 'm'));
        let tick = since + Length::seconds((seconds / unit + 1) * unit);
        self.next_tick = Some(self.next_tick.map_or(tick, |next| next.min(tick)));
        if seconds < unit { "<1m".into() } else { format!("{}{letter}", seconds / unit) }
    }

    /// The time of day, with the date unless that is today.
    pub fn time(&self, at: Timestamp) -> String {
        at.local(if at.local("%F") == self.now.local("%F") { "%R" } else { "%F %R" })
    }

    pub fn lines<'l>(&mut self, area: Rect, lines: impl IntoIterator<Item = Line<'l>>) {
        area.rows().zip(lines).for_each(|(row, line)| self.frame.render_widget(line, row));
    }

    pub fn prose(&mut self, area: Rect, words: &str) {
        self.lines(area, text::wrap(words, area.width.into()).into_iter().map(Line::from));
    }

    /// For a screen with nothing to list: why, and what to do next.
    pub fn empty(&mut self, area: Rect, words: &str) {
        self.prose(area.inner(Margin::new(2, 1)), words);
    }

    /// A line across the top of an area, with words at both ends. Returns the rest of the area.
    pub fn rule(&mut self, area: Rect, left: Line, right: &str) -> Rect {
        let right = if right.is_empty() { String::new() } else { format!(" {right} ─") };
        let row = Rect { height: area.height.min(1), ..area };
        self.lines(row, [Line::styled("─".repeat(area.width.into()), FAINT)]);
        let padded = [" ".into()].into_iter().chain(left.spans.clone()).chain([" ".into()]);
        let room = area.width.saturating_sub(2 + right.width() as u16);
        if left.width() > 0 {
            let words = Rect { x: area.x + 1, width: room.min(left.width() as u16 + 2), ..row };
            self.frame.render_widget(ratatui::widgets::Clear, words);
            self.lines(words, [Line::from_iter(padded)]);
        }
        self.lines(row, [Line::from(right).right_aligned()]);
        Rect { y: area.y + row.height, height: area.height - row.height, ..area }
    }

    /// The items in sight, after a column for the cursor. Call [`List::fit`] first.
    pub fn list<T>(&mut self, area: Rect, list: &List<T>, mut cells: impl FnMut(&mut Self, &T) -> Vec<Span<'static>>) {
        for (row, (is_selected, item)) in area.rows().zip(list.visible()) {
            let spans = [if is_selected { ">" } else { " " }.into()].into_iter().chain(cells(self, item));
            let line = match is_selected {
                true => Line::from_iter(spans.map(|span| Span::raw(span.content))).reversed(),
                false => Line::from_iter(spans),
            };
            self.lines(row, [line]);
        }
    }

    /// The lines around the cursor, or else `hint`.
    pub fn field(&mut self, area: Rect, field: &Field, hint: &str, has_cursor: bool) {
        let (lines, (column, row)) = lay_out(field, area.width.into());
        let top = (row + 1).saturating_sub(area.height.into());
        match field.text().is_empty() {
            true => self.lines(area, [Line::styled(hint, FAINT)]),
            false => self.lines(area, lines.into_iter().skip(top).map(Line::from)),
        }
        if has_cursor && !area.is_empty() {
            self.frame.set_cursor_position((area.x + column as u16, area.y + (row - top) as u16));
        }
    }

    /// A label, and a field beside it.
    pub fn labelled(&mut self, area: Rect, label: &str, field: &Field, hint: &str, has_cursor: bool) {
        self.lines(area, [Line::styled(label, if has_cursor { Style::new().bold() } else { Style::new() })]);
        let used = (label.width() as u16).min(area.width);
        self.field(Rect { x: area.x + used, width: area.width - used, ..area }, field, hint, has_cursor);
    }
}

/// A field's lines, and the column and row of its cursor among them.
pub fn lay_out(field: &Field, width: usize) -> (Vec<String>, (usize, usize)) {
    let (before, after) = field.halves();
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(NEAR_CURSOR))..];
    let near = [before, &after[..after.floor_char_boundary(NEAR_CURSOR)]].concat();
    // The last column is the cursor's.
    let lines = text::wrap(&near, width.saturating_sub(1));
    let (whole, mut left) = (text::spell(&near), text::spell(before).len());
    let mut rest = whole.as_str();
    for (row, line) in lines.iter().enumerate() {
        rest = &rest[line.len()..];
        let is_broken = rest.starts_with('\n');
        if left < line.len() || (left == line.len() && (is_broken || rest.is_empty())) {
            let column = line[..line.floor_char_boundary(left)].width();
            return (lines, (column, row));
        }
        (left, rest) = (left - line.len() - usize::from(is_broken), &rest[usize::from(is_broken)..]);
    }
    (lines, (0, 0))
}

/// A cell of a row, with the space before the next.
pub fn cell(words: &str, width: usize, style: Style) -> Span<'static> {
    Span::styled(text::fit(words, width) + " ", style)
}

/// The width of the widest, up to a limit.
pub fn widest<'t>(cells: impl Iterator<Item = &'t String>, most: usize) -> usize {
    cells.map(|cell| cell.width()).max().unwrap_or(0).min(most)
}

/// Says that a list goes on beyond what is in sight.
pub fn beyond<T>(list: &List<T>) -> String {
    let ((above, below), mut words) = (list.hidden(), Vec::new());
    words.extend((above > 0).then(|| format!("↑{above}")));
    words.extend((below > 0).then(|| format!("↓{below}")));
    words.join(" ")
}

/// A line of someone's own words. The bar keeps them from passing for moot's.
pub fn quoted(line: &str) -> Line<'_> {
    Line::from_iter([Span::styled("│ ", FAINT), line.into()])
}
