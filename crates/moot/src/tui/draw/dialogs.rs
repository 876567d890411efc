//! The review of an approval, the form for a new session, and confirmations.

use agentmoot_protocol::ops::approvals::{PendingKind, Verdict};
use agentmoot_protocol::terminal::SessionStatus;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::parts::{Canvas, FAILED, FAINT, NEEDED, beyond, quoted};
use crate::tui::app::{App, Deed, Dialog};
use crate::tui::approvals::Review;
use crate::tui::spawn::{FIELDS, Form};
use crate::tui::text;

pub fn draw(canvas: &mut Canvas, area: Rect, app: &mut App) {
    match &mut app.dialog {
        Some(Dialog::Review(open)) => review(canvas, area, app.waiting.has(open.pending.id), open),
        Some(Dialog::Spawn) => spawn(canvas, area, &mut app.form),
        Some(Dialog::Confirm { deed, is_chosen }) => confirm(canvas, area, deed, *is_chosen),
        Some(Dialog::Help(_)) | None => {}
    }
}

fn button(label: &str, is_chosen: bool, style: Style) -> Span<'static> {
    match is_chosen {
        true => Span::styled(format!("[ {label} ]"), style.reversed().bold()),
        false => Span::styled(format!("  {label}  "), style),
    }
}

fn review(canvas: &mut Canvas, area: Rect, waits: bool, review: &mut Review) {
    let [words, bottom] = Layout::vertical([Fill(1), Length(3)]).areas(area);
    let title = format!("Waiting for you since {}", canvas.time(review.pending.at));
    let age = canvas.age(review.pending.at);
    let words = canvas.rule(words, title.bold().into(), &age).inner(Margin::new(1, 0));
    review.fit(usize::from(words.width) - 2, words.height.into());
    let lines = review.lines.iter().enumerate().skip(review.top);
    canvas.lines(
        words,
        lines.map(|(row, line)| if row < review.quoted { Line::styled(line, NEEDED) } else { quoted(line) }),
    );

    let below = review.lines.len().saturating_sub(review.top + usize::from(words.height));
    let status = match below {
        _ if !waits => Span::styled("It waits no more: it was answered elsewhere, or withdrawn", FAILED),
        _ if review.is_withheld() => Span::styled("Too long to show here: approve it on its own machine", NEEDED),
        0 => Span::default(),
        _ if review.is_shown_whole() => format!("↓ {below} more").into(),
        _ => Span::styled(format!("↓ {below} more to read before you can approve: PgDn"), NEEDED),
    };
    let [note, buttons] = Layout::vertical([Length(1); 2]).areas(canvas.rule(bottom, status.into(), ""));
    if !waits {
        return canvas.lines(buttons, [Line::from(button("Close", true, Style::new())).centered()]);
    }
    canvas.labelled(note, " Note: ", &review.note, "optional; the agent gets it with your answer", true);
    let (no, yes) = if review.pending.kind == PendingKind::Question { ("No", "Yes") } else { ("Deny", "Approve") };
    let row = [
        button(no, review.choice == Some(Verdict::Denied), Style::new().red()),
        button("Later", review.choice.is_none(), Style::new()),
        button(
            yes,
            review.choice == Some(Verdict::Approved),
            if review.may_approve() { Style::new().green() } else { FAINT },
        ),
    ];
    canvas.lines(buttons, [Line::from_iter(row).centered()]);
}

fn spawn(canvas: &mut Canvas, area: Rect, form: &mut Form) {
    let area = canvas.rule(area, "New session".bold().into(), if form.is_sent { "Starting…" } else { "" });
    // The last field, the prompt, has the rows that the others leave.
    let [fields, folders] = Layout::vertical([Length(FIELDS.len() as u16 + area.height / 10), Fill(1)]).areas(area);
    let chosen = form.folders.selected().map(|folder| text::line(folder));
    for (index, (row, (label, hint))) in fields.rows().zip(FIELDS).enumerate() {
        let row = if index + 1 == FIELDS.len() { Rect { height: fields.bottom() - row.y, ..row } } else { row };
        let hint = chosen.as_deref().filter(|_| index == 0 && form.focus != 0).unwrap_or(hint);
        canvas.labelled(row, &format!(" {label:9}"), &form.fields[index], hint, index == form.focus);
    }
    form.folders.fit(folders.height.saturating_sub(1).into());
    let folders = canvas.rule(folders, "Start in".into(), &beyond(&form.folders));
    canvas.list(folders, &form.folders, |_, folder| vec![format!(" {}", text::line(folder)).into()]);
}

fn confirm(canvas: &mut Canvas, area: Rect, deed: &Deed, is_chosen: bool) {
    let (verb, title, words) = match deed {
        Deed::Quit => {
            ("Quit", "Quit?".into(), "Something that you wrote has not been sent yet, and would be lost.".into())
        }
        Deed::Kill(session) => {
            let (verb, effect) = match session.status {
                SessionStatus::Running => ("Kill", "This ends what runs there, and drops its output."),
                SessionStatus::Dead => ("Dismiss", "This drops its output, and it can no longer be resumed."),
            };
            let (command, folder) = (text::line(&session.command), text::line(&session.cwd));
            (verb, format!("{verb} {}?", session.label()), format!("{effect} Its files stay.\n{command}\nin {folder}"))
        }
    };
    let area = canvas.rule(area, Span::styled(title, FAILED).into(), "").inner(Margin::new(2, 1));
    let mut lines: Vec<_> = text::wrap(&words, area.width.into()).into_iter().map(Line::from).collect();
    lines.truncate(usize::from(area.height).saturating_sub(2));
    let buttons =
        Line::from_iter([button("Cancel", !is_chosen, Style::new()), button(verb, is_chosen, Style::new().red())]);
    canvas.lines(area, lines.into_iter().chain([Line::default(), buttons]));
}
