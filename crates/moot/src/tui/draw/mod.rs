//! Paints the [`App`]: the tabs on top, one of them or a dialog, a notice, and the keys that apply.

mod dialogs;
mod fleet;
mod keys;
mod lists;
mod parts;
mod talk;

use agentmoot_protocol::Timestamp;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use self::parts::{Canvas, FAILED, NEEDED};
use super::app::{App, Dialog, Tab};
use super::text;

const SMALLEST: (u16, u16) = (40, 12);

/// Returns when a time on the screen will next read differently.
pub fn draw(frame: &mut Frame, app: &mut App) -> Option<Timestamp> {
    let area = frame.area();
    let mut canvas = Canvas::new(frame, app.now);
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        canvas.prose(area, &format!("moot needs {}x{}. Enlarge the window, or press q.", SMALLEST.0, SMALLEST.1));
        return None;
    }
    let notices = notices(app, area.width.into());
    let [top, body, notice, bottom] =
        Layout::vertical([Length(1), Fill(1), Length(notices.len() as u16), Length(1)]).areas(area);
    tabs(&mut canvas, top, app);
    match (&app.dialog, app.tab) {
        (Some(Dialog::Help(_)), _) => keys::help(&mut canvas, body, app),
        (Some(_), _) => dialogs::draw(&mut canvas, body, app),
        _ if app.snapshot.is_none() => canvas.empty(body, "Waiting for the daemon…"),
        (None, Tab::Agents) => fleet::draw(&mut canvas, body, app),
        (None, Tab::Messages) => talk::draw(&mut canvas, body, app),
        (None, Tab::Approvals) => lists::approvals(&mut canvas, body, app),
        (None, Tab::Away) => lists::away(&mut canvas, body, app),
        (None, Tab::Search) => lists::search(&mut canvas, body, app),
    }
    canvas.lines(notice, notices);
    keys::footer(&mut canvas, bottom, app);
    canvas.next_tick
}

fn tabs(canvas: &mut Canvas, area: Rect, app: &App) {
    let needy = app.fleet.moods.iter().filter(|mood| mood.needs_person()).count();
    let unread = app.snapshot.as_ref().map_or(0, |snapshot| snapshot.unread);
    let titles = [
        ("Agents", needy),
        ("Messages", unread),
        ("Approvals", app.waiting.list.items.len()),
        ("Away", 0),
        ("Search", 0),
    ];
    let line = |is_short: bool| {
        let tabs = Tab::ALL.into_iter().zip(titles).flat_map(|(tab, (title, count))| {
            let style = if tab == app.tab { Style::new().reversed().bold() } else { Style::new() };
            let title = if is_short && tab != app.tab { String::new() } else { format!("{title} ") };
            let count = if count > 0 { format!("({count}) ") } else { String::new() };
            let count_style = if tab == app.tab { style } else { NEEDED };
            [
                Span::styled(format!(" {} {title}", tab as usize + 1), style),
                Span::styled(count, count_style),
                " ".into(),
            ]
        });
        Line::from_iter(tabs)
    };
    let full = line(false);
    canvas.lines(area, [if full.width() > area.width.into() { line(true) } else { full }]);
}

fn notices(app: &App, width: usize) -> Vec<Line<'static>> {
    let trouble = app.daemon.trouble.as_ref().map(|error| {
        (format!("{}, so this is out of date. Press s to start one, or wait for it.", error.message), FAILED, 2)
    });
    let notice = app.notice.as_ref().map(|notice| match notice.is_error {
        true => (notice.text.clone(), FAILED, 3),
        false => (notice.text.clone(), Style::new().cyan(), 1),
    });
    let lines = trouble.into_iter().chain(notice).flat_map(|(words, style, most)| {
        let words = text::fit(&text::line(&words), (width - 2) * most);
        let lines = text::wrap(words.trim_end(), width - 1).into_iter().take(most);
        lines.map(move |line| Line::from(format!(" {line}")).patch_style(style).bold())
    });
    lines.collect()
}
