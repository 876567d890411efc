//! Says which keys do what: those of the moment on the last line, and all of them under `?`.

use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::parts::{Canvas, cell};
use crate::tui::app::{App, Dialog, Tab};

/// A row with no key is a heading.
const ALL: [(&str, &str); 21] = [
    ("", "Everywhere"),
    ("1-5  Tab  ← →", "go to a tab; Esc goes back"),
    ("↑ ↓  j k", "move; also PgUp, PgDn, g and G"),
    ("a", "review what waits for your approval"),
    ("n", "start a new session"),
    ("/", "filter the agents; on other tabs, search messages"),
    ("q", "quit; agents and sessions go on"),
    ("", "Agents"),
    ("Enter", "attach to its session, from which Ctrl-\\ returns"),
    ("m", "read its messages to you, and write to it"),
    ("x", "kill its session, or dismiss one that has ended"),
    ("r", "resume a session that has ended, or wakes that are held back"),
    ("p", "show the list alone, the preview alone, or both"),
    ("", "Messages"),
    ("Enter", "write; Enter then sends, and Ctrl-J starts a new line"),
    ("PgUp PgDn", "scroll; also b and Space, and End for the latest"),
    ("", "Reviewing an approval"),
    ("↑ ↓  PgDn", "scroll; you can approve once you have seen all of it"),
    ("←  Enter", "deny"),
    ("→  Enter", "approve"),
    ("any letter", "write a note to go with your answer"),
];

pub fn help(canvas: &mut Canvas, area: Rect, app: &mut App) {
    let Some(Dialog::Help(top)) = &mut app.dialog else { return };
    let hidden = ALL.len().saturating_sub(usize::from(area.height) - 1);
    *top = hidden.min(*top);
    let area = canvas.rule(area, "Keys".bold().into(), if *top < hidden { "↓ more" } else { "" });
    let lines = ALL.into_iter().skip(*top).map(|(keys, effect)| match keys {
        "" => Line::from_iter([" ".into(), effect.bold()]),
        _ => Line::from_iter(["   ".into(), cell(keys, 14, Style::new().cyan()), effect.into()]),
    });
    canvas.lines(area, lines);
}

pub fn footer(canvas: &mut Canvas, area: Rect, app: &mut App) {
    let is_busy = app.dialog.is_some() || app.field().is_some();
    let mut keys = match (&app.dialog, app.tab) {
        (Some(Dialog::Help(_)), _) => vec![("Esc", "close")],
        (Some(Dialog::Review(_)), _) => {
            vec![("← →", "choose"), ("Enter", "confirm"), ("↑ ↓", "scroll"), ("Esc", "later")]
        }
        (Some(Dialog::Spawn), _) => {
            vec![("Enter", "start"), ("↑ ↓", "folder"), ("Tab", "next field"), ("Esc", "close")]
        }
        (Some(Dialog::Confirm { .. }), _) => vec![("← →", "choose"), ("Enter", "confirm"), ("Esc", "cancel")],
        (None, Tab::Agents) if is_busy => vec![("Enter", "done"), ("↑ ↓", "move"), ("Esc", "clear")],
        (None, Tab::Agents) => for_agents(app),
        (None, Tab::Messages) if is_busy => {
            vec![("Enter", "send"), ("Esc", "back"), ("Ctrl-J", "new line"), ("↑ ↓", "scroll")]
        }
        (None, Tab::Messages) => {
            vec![("↑ ↓", "conversation"), ("Enter", "write"), ("PgUp PgDn", "scroll"), ("/", "search")]
        }
        (None, Tab::Approvals) => vec![("↑ ↓", "move"), ("Enter", "review")],
        (None, Tab::Away) => vec![("↑ ↓", "move"), ("Enter", "go there")],
        (None, Tab::Search) if is_busy => vec![("Enter", "search"), ("Esc", "stop typing")],
        (None, Tab::Search) => vec![("↑ ↓", "move"), ("Enter", "open"), ("/", "type")],
    };
    let always = if is_busy { &[][..] } else { &[("?", "keys"), ("q", "quit")] };
    let line = |keys: &[(&'static str, &'static str)]| {
        let spans =
            keys.iter().chain(always).flat_map(|(key, effect)| [format!(" {key}").bold(), format!(" {effect} ").dim()]);
        Line::from_iter(spans)
    };
    while line(&keys).width() > area.width.into() && keys.pop().is_some() {}
    canvas.lines(area, [line(&keys)]);
}

fn for_agents(app: &App) -> Vec<(&'static str, &'static str)> {
    let row = app.fleet.rows.selected();
    let has = |what: fn(&crate::tui::fleet::Row) -> bool| row.is_some_and(what);
    let keys = [
        (!app.waiting.list.items.is_empty(), "a", "review"),
        (has(|row| row.session.is_some() && !row.is_dead()), "Enter", "attach"),
        (has(|row| row.is_dead() || row.is_held_back()), "r", "resume"),
        (has(|row| row.agent.is_some()), "m", "message"),
        (true, "n", "new"),
        (has(|row| row.session.is_some() && !row.is_dead()), "x", "kill"),
        (has(|row| row.is_dead()), "x", "dismiss"),
        (row.is_some(), "/", "filter"),
        (row.is_some(), "p", "preview"),
    ];
    keys.into_iter().filter_map(|(applies, key, effect)| applies.then_some((key, effect))).collect()
}
