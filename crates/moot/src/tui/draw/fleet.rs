//! The list of agents, and the preview of the selected one.

use agentmoot_protocol::ops::agents::Peer;
use agentmoot_protocol::ops::teams::join;
use agentmoot_protocol::render;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::{Color, Modifier, Style, Stylize};
use ratatui::text::{Line, Span};

use super::parts::{Canvas, FAILED, FAINT, NEEDED, beyond, cell, quoted, widest};
use crate::tui::app::App;
use crate::tui::fleet::{Mood, Row, Split};
use crate::tui::text;

/// From this width on, the preview stands beside the list.
const WIDE: u16 = 140;

const NOBODY: &str = "No agents yet.\n\n\
    Press n to start one in a session, which you can watch here and attach to.\n\n\
    An agent that you start yourself shows up too, once `moot install` has wired up its client.";

pub fn draw(canvas: &mut Canvas, area: Rect, app: &mut App) {
    let [area, gap] = Layout::vertical([Fill(1), Length((!app.unreached.is_empty()).into())]).areas(area);
    canvas.lines(gap, [Line::styled(format!(" Out of reach, so no sessions shown: {}", join(&app.unreached)), FAINT)]);
    if app.fleet.moods.is_empty() {
        return canvas.empty(area, NOBODY);
    }
    let has_filter = app.fleet.is_filtering || !app.fleet.filter.text().is_empty();
    let [area, filter] = Layout::vertical([Fill(1), Length(has_filter.into())]).areas(area);
    canvas.labelled(filter, " Filter: ", &app.fleet.filter, "name, state, folder or task", app.fleet.is_filtering);
    // By the whole window, so that a notice does not move the list.
    let wanted = (app.fleet.rows.items.len().max(3) as u16 + 1).min(canvas.frame.area().height * 11 / 20);
    let [list, preview] = match app.fleet.split {
        Split::List => Layout::vertical([Fill(1), Length(0)]),
        Split::Preview => Layout::vertical([Length(2), Fill(1)]),
        Split::Both if area.width >= WIDE => Layout::horizontal([Fill(2), Fill(3)]).spacing(2),
        Split::Both => Layout::vertical([Length(wanted), Fill(1)]),
    }
    .areas(area);
    rows(canvas, list, app);
    if let Some(row) = app.fleet.rows.selected().filter(|_| !preview.is_empty()) {
        self::preview(canvas, preview, app, row);
    }
}

fn style(mood: Mood) -> Style {
    match mood {
        Mood::Stuck | Mood::Wrote => NEEDED,
        Mood::Failed => FAILED,
        Mood::Idle => Style::new(),
        Mood::Working => Style::new().green(),
        Mood::Gone => FAINT,
    }
}

fn rows(canvas: &mut Canvas, area: Rect, app: &mut App) {
    app.fleet.rows.fit(area.height.saturating_sub(1).into());
    let (list, moods) = (&app.fleet.rows, &app.fleet.moods);
    let groups = [(Mood::Stuck, "need you"), (Mood::Idle, "idle"), (Mood::Working, "working"), (Mood::Gone, "gone")];
    let counts = groups.into_iter().filter_map(|(group, words)| {
        let count =
            moods.iter().filter(|mood| **mood == group || (group.needs_person() && mood.needs_person())).count();
        let words = if count == 1 && group.needs_person() { "needs you" } else { words };
        (count > 0).then(|| [Span::styled(", ", FAINT), Span::styled(format!("{count} {words}"), style(group))])
    });
    let area = canvas.rule(area, Line::from_iter(counts.flatten().skip(1)), &beyond(list));
    if list.items.is_empty() {
        return canvas.lines(area, [Line::from(" Nothing matches. Esc clears the filter.")]);
    }
    let width = usize::from(area.width);
    let name = widest(list.items.iter().map(|row| &row.name), width / 4);
    let state = widest(list.items.iter().map(|row| &row.state), 12).max("wrote you".len());
    let place = widest(list.items.iter().map(|row| &row.place), width / 5);
    canvas.list(area, list, |canvas, row| {
        let (colour, plain) = (style(row.mood), if row.mood == Mood::Gone { FAINT } else { Style::new() });
        // What someone asks of the person matters more than where they are.
        let place = if row.has_words { None } else { Some(cell(&row.place, place, FAINT)) };
        let mut cells = vec![
            cell(if row.mood.needs_person() { "!" } else { "" }, 1, colour),
            cell(&row.name, name, plain.bold()),
            cell(&row.state, state, colour),
            cell(&format!("{:>3}", canvas.age(row.since)), 4, plain),
        ];
        cells.extend(place);
        let used: usize = cells.iter().map(Span::width).sum();
        cells.push(cell(&row.detail, width.saturating_sub(used + 1), plain));
        cells
    });
}

fn preview(canvas: &mut Canvas, area: Rect, app: &App, row: &Row) {
    let client = row.agent.as_ref().and_then(|agent| agent.client.as_deref());
    let program = client.or(row.session.as_ref().and_then(|session| session.foreground.as_deref()));
    let session = row.session.as_ref().filter(|session| !row.name.ends_with(session.name.as_str()));
    let about = [
        session.map(|session| format!("session {}", session.name)),
        program.map(text::line),
        Some(row.place.clone()).filter(|place| !place.is_empty()),
    ];
    let about = about.into_iter().flatten().map(|words| Span::styled(format!(" · {words}"), FAINT));
    let pending = row.agent.as_ref().and_then(|agent| app.approval_of(agent));
    let next = match row.mood {
        _ if pending.is_some() => "a reviews",
        Mood::Wrote => "m reads and answers",
        _ if row.is_dead() => "r resumes, x dismisses",
        _ if row.is_held_back() => "r resumes wakes",
        _ if row.session.is_some() => "Enter attaches, Ctrl-\\ returns",
        _ => "",
    };
    let area = canvas.rule(area, Line::from_iter([row.name.clone().bold()].into_iter().chain(about)), next);
    match (&app.preview.terminal, &row.session, &row.agent) {
        (Some(Ok(terminal)), ..) => screen(canvas, area, terminal.screen()),
        (Some(Err(problem)), ..) => canvas.empty(area, problem),
        (None, None, Some(agent)) => {
            let area = area.inner(Margin::new(1, 0));
            let mail = app.mail_from(agent).map(|mail| &mail.text);
            let words = pending.map_or(mail, |pending| pending.text.as_ref()).map(|words| {
                text::wrap(agentmoot_protocol::quote::start(words, 4096), usize::from(area.width).saturating_sub(2))
            });
            let asked = pending.map(|pending| Line::styled(text::line(&pending.summary), NEEDED));
            let words = words.iter().flatten().map(|line| quoted(line));
            canvas.lines(area, asked.into_iter().chain(words).chain(card(agent)));
        }
        _ => {}
    }
}

/// What is known of an agent whose screen is not moot's to show.
fn card<'l>(agent: &Peer) -> impl Iterator<Item = Line<'l>> {
    let list = |words: Vec<String>| Some(words.join(", ")).filter(|words| !words.is_empty());
    let wake = match agent.held_back {
        Some(halt) => format!("held back: {halt}"),
        None if agent.wakeable => "wakes it".into(),
        None => "waits until it looks".into(),
    };
    let facts = [
        ("Doing", agent.summary.clone()),
        ("Role", agent.title.clone()),
        ("Address", Some(crate::tui::talk::member(&agent.mesh, &agent.address).to_string())),
        ("Folder", agent.project.clone()),
        ("Model", agent.model.clone()),
        ("Channels", list(agent.channels.iter().map(|one| one.address.to_string()).collect())),
        ("Mail", Some(if agent.unread > 0 { format!("{wake}; {}", render::unread(agent.unread)) } else { wake })),
        ("Screen", Some("not shown, as it runs in no session of moot's".into())),
    ];
    facts
        .into_iter()
        .filter_map(|(label, fact)| Some(Line::from_iter([cell(label, 9, FAINT), text::line(&fact?).into()])))
}

/// The last rows that have anything in them.
fn screen(canvas: &mut Canvas, area: Rect, screen: &vt100::Screen) {
    let ((rows, columns), width) = (screen.size(), usize::from(area.width).max(2));
    let mut lines: Vec<Line> = Vec::new();
    for row in 0..rows.get() {
        let cells = (0..columns.get()).filter_map(|column| screen.cell(row, column));
        lines.extend(fold(&cells.filter(|cell| !cell.is_wide_continuation()).map(span).collect::<Vec<_>>(), width));
    }
    let is_blank = |line: &Line| line.spans.iter().all(|span| span.content.trim().is_empty());
    lines.dedup_by(|a, b| is_blank(a) && is_blank(b));
    lines.pop_if(|line| is_blank(line));
    let hidden = lines.len().saturating_sub(area.height.into());
    canvas.lines(area, lines.into_iter().skip(hidden));
}

/// A row that is too wide is folded, after a space if it can be. What is left of a rule or a frame is dropped.
fn fold<'c>(mut cells: &[Span<'c>], width: usize) -> Vec<Line<'c>> {
    let has_words = |cells: &[Span]| cells.iter().any(|cell| cell.content.contains(char::is_alphanumeric));
    let mut lines = Vec::new();
    loop {
        let used = cells.iter().scan(0, |used, cell| Some(*used + cell.width()).inspect(|now| *used = *now));
        let (fitting, rest) = cells.split_at(used.take_while(|used| *used <= width).count());
        if fitting.is_empty() || !has_words(rest) {
            lines.push(Line::from(fitting.to_vec()));
            return lines;
        }
        let space = fitting.iter().rposition(|cell| cell.content == " ").filter(|at| *at > fitting.len() / 2);
        let (line, rest) = cells.split_at(space.map_or(fitting.len(), |at| at + 1));
        lines.push(Line::from(line.to_vec()));
        cells = rest;
    }
}

fn span(cell: &vt100::Cell) -> Span<'_> {
    let colour = |colour| match colour {
        vt100::Color::Default => Color::Reset,
        vt100::Color::Idx(index) => Color::Indexed(index),
        vt100::Color::Rgb(red, green, blue) => Color::Rgb(red, green, blue),
    };
    let modifiers = [
        (cell.bold(), Modifier::BOLD),
        (cell.dim(), Modifier::DIM),
        (cell.italic(), Modifier::ITALIC),
        (cell.underline(), Modifier::UNDERLINED),
        (cell.inverse(), Modifier::REVERSED),
    ];
    let modifiers = modifiers.into_iter().filter_map(|(is_on, modifier)| is_on.then_some(modifier)).collect();
    let style = Style::new().fg(colour(cell.fgcolor())).bg(colour(cell.bgcolor())).add_modifier(modifiers);
    Span::styled(if cell.has_contents() { cell.contents() } else { " " }, style)
}
