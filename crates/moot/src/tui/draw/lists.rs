//! The tabs that are one list each: Approvals, Away and Search.

use agentmoot_protocol::Address;
use agentmoot_protocol::ops::history::Search;
use agentmoot_protocol::render::count;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::parts::{Canvas, FAINT, NEEDED, beyond, cell, quoted, widest};
use super::talk::heading;
use crate::tui::app::App;
use crate::tui::fleet::gist;
use crate::tui::text;

const NO_APPROVALS: &str = "Nothing waits for your approval.\n\n\
    Agents' questions, their clients' permission prompts and held messages come here, from all your machines. \
    `moot posture set AGENT ask` holds all that an agent sends.";

pub fn approvals(canvas: &mut Canvas, area: Rect, app: &mut App) {
    let gaps = [("Out of reach, so not shown:", &app.waiting.unreached), ("More waits on", &app.waiting.more_on)];
    let gaps = gaps.into_iter().filter(|(_, machines)| !machines.is_empty()).map(|(words, machines)| {
        Line::styled(
            format!(" {words} {}", machines.iter().map(Address::to_string).collect::<Vec<_>>().join(", ")),
            NEEDED,
        )
    });
    let gaps: Vec<_> = gaps.collect();
    let [area, below] = Layout::vertical([Fill(1), Length(gaps.len() as u16)]).areas(area);
    canvas.lines(below, gaps);
    let length = app.waiting.list.items.len();
    if length == 0 {
        return canvas.empty(area, NO_APPROVALS);
    }
    let [top, bottom] = Layout::vertical([Length((length as u16 + 1).min(area.height / 2)), Fill(1)]).areas(area);
    app.waiting.list.fit(top.height.saturating_sub(1).into());
    let (list, width) = (&app.waiting.list, usize::from(area.width));
    let top = canvas.rule(top, format!("{length} waiting, oldest first").into(), &beyond(list));
    let askers: Vec<_> = list.visible().map(|(_, pending)| app.asker(pending)).collect();
    let name = widest(askers.iter(), width / 4);
    canvas.list(top, list, |canvas, pending| {
        let age = cell(&format!("{:>4}", canvas.age(pending.at)), 5, Style::new());
        vec![age, cell(&app.asker(pending), name, NEEDED), cell(&gist(pending), width - name - 8, Style::new())]
    });
    let Some(pending) = list.selected() else { return };
    let title = Line::from_iter([app.asker(pending).bold(), format!(" {}", text::line(&pending.summary)).into()]);
    let bottom = canvas.rule(bottom, title, "Enter reviews").inner(Margin::new(1, 0));
    let start = agentmoot_protocol::quote::start(pending.text.as_deref().unwrap_or_default(), 8192);
    canvas.lines(bottom, text::wrap(start, width - 4).iter().map(|line| quoted(line)));
}

pub fn away(canvas: &mut Canvas, area: Rect, app: &mut App) {
    app.away.news.fit(area.height.saturating_sub(1).into());
    let (list, left, width) = (&app.away.news, app.away.left, usize::from(area.width));
    let title = format!("Since {}, {} ago", canvas.time(left), canvas.age(left));
    let area = canvas.rule(area, title.into(), &beyond(list));
    if list.items.is_empty() {
        let words = "Nothing has happened.\n\nAfter five minutes without a key, or when you open moot again, this tells you \
                     who finished, got stuck, ended or wrote meanwhile. Press 1 for your agents.";
        return canvas.empty(area, words);
    }
    let name = widest(list.items.iter().map(|news| &news.who), width / 4);
    canvas.list(area, list, |canvas, news| {
        let (mark, style) = if news.needs_person { ("!", NEEDED) } else { ("", Style::new().bold()) };
        let age = cell(&format!("{:>3}", canvas.age(news.at)), 4, Style::new());
        vec![cell(mark, 1, style), age, cell(&news.who, name, style), cell(&news.what, width - name - 9, Style::new())]
    });
}

pub fn search(canvas: &mut Canvas, area: Rect, app: &mut App) {
    let [query, area] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    app.finder.found.fit(usize::from(area.height.saturating_sub(1)) / 2);
    let (finder, list) = (&app.finder, &app.finder.found);
    let hint = if finder.is_typing { "words that must all be in a message" } else { "press / to type" };
    canvas.labelled(query, " Search: ", &finder.query, hint, finder.is_typing);
    let status = match &finder.asked {
        _ if app.daemon.is_reading::<Search>() => "Searching…".into(),
        Some(_) => format!(
            "{}{}, newest first",
            if finder.has_more { "Over " } else { "" },
            count(list.items.len(), "message")
        ),
        None => String::new(),
    };
    let area = canvas.rule(area, status.into(), &beyond(list));
    let Some(asked) = finder.asked.as_ref().filter(|_| !list.items.is_empty()) else {
        let words = match finder.asked {
            Some(_) => "No message has all of those words. Press / to try fewer.",
            None => "This searches every message on this machine. To find an agent, press / on the first tab.",
        };
        return canvas.empty(area, words);
    };
    let mut lines = Vec::new();
    for (is_selected, hit) in list.visible() {
        let spans =
            [if is_selected { "> " } else { "  " }.into()].into_iter().chain(heading(canvas, app, &hit.message, true));
        lines.push(Line::from_iter(spans).patch_style(if is_selected {
            Style::new().reversed()
        } else {
            Style::new()
        }));
        let words = hit.excerpt.split_inclusive(' ').map(|word| {
            let is_found = asked.split_whitespace().any(|wanted| word.to_lowercase().contains(&wanted.to_lowercase()));
            Span::styled(word, if is_found { NEEDED } else { Style::new() })
        });
        lines.push(Line::from_iter([Span::styled("  │ ", FAINT)].into_iter().chain(words)));
    }
    canvas.lines(area, lines);
}
