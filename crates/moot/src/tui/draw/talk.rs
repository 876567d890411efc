//! The conversations, the open one, and the composer.

use agentmoot_protocol::{Kind, Message, Place, Priority, Target};
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::parts::{Canvas, FAINT, NEEDED, beyond, cell, lay_out, quoted, widest};
use crate::tui::app::App;
use crate::tui::field::Field;
use crate::tui::talk::member;
use crate::tui::text;

pub fn draw(canvas: &mut Canvas, area: Rect, app: &mut App) {
    let names = widest(app.talk.threads.items.iter().map(|thread| &thread.name), usize::from(area.width) / 4);
    let [left, right] = Layout::horizontal([Length(names as u16 + 6), Fill(1)]).spacing(2).areas(area);
    app.talk.threads.fit(left.height.saturating_sub(1).into());
    let left = canvas.rule(left, Line::default(), &beyond(&app.talk.threads));
    canvas.list(left, &app.talk.threads, |_, thread| {
        let (count, style) = if thread.unread > 0 { (thread.unread.to_string(), NEEDED) } else { Default::default() };
        vec![" ".into(), cell(&thread.name, names, style), Span::styled(format!("{count:>3}"), style)]
    });

    let blank = Field::default();
    let draft = app.talk.current_draft().map_or(&blank, |draft| &draft.field);
    let rows = lay_out(draft, right.width.into()).0.len().min(usize::from(right.height) / 3) as u16;
    let rows = if app.talk.recipient().is_some() { 1 + rows } else { 0 };
    let [messages, composer] = Layout::vertical([Fill(1), Length(rows)]).areas(right);
    if let Some(to) = app.talk.recipient() {
        let verb =
            if app.talk.current_draft().is_some_and(|draft| draft.reply_to.is_some()) { "Reply to" } else { "To" };
        let label = Span::styled(
            format!("{verb} {}", app.name_of(to)),
            if app.talk.is_writing { Style::new().bold() } else { FAINT },
        );
        let area = canvas.rule(composer, label.into(), "");
        canvas.field(area, draft, if app.talk.is_writing { "" } else { "Press Enter to write" }, app.talk.is_writing);
    }
    transcript(canvas, messages, app);
}

fn transcript(canvas: &mut Canvas, area: Rect, app: &mut App) {
    let is_seen = app.is_watched();
    let Some(open) = &mut app.talk.open else { return };
    open.transcript.fit(usize::from(area.width).saturating_sub(2), area.height.saturating_sub(1).into(), is_seen);
    let (app, Some(open)) = (&*app, &app.talk.open) else { return };
    let later = match (open.is_past, open.transcript.is_following()) {
        (true, _) => "End shows the latest",
        (false, false) => "↓ more: PgDn",
        (false, true) => "",
    };
    let area = canvas.rule(area, title(app, open.topic.as_ref()), later);
    if open.is_loaded && open.transcript.messages().next().is_none() {
        let words = match open.topic {
            Some(_) => "No messages yet. Write the first one below.",
            None => {
                "Nothing has been said yet. All that you and your agents send shows here.\n\nTo write, choose an agent or a channel on the left. `moot channel create NAME` makes a channel."
            }
        };
        return canvas.empty(area, words);
    }
    let lines = open.transcript.visible().map(|(message, line)| match line {
        Some(line) => quoted(line),
        None => {
            let mut heading = heading(canvas, app, message, open.topic.is_none() || message.to.0.len() > 1);
            if open.fresh.contains(&message.id) || app.unread.iter().any(|unread| unread.id == message.id) {
                heading.push(Span::styled("  new", NEEDED));
            }
            Line::from(heading).patch_style(if open.found == Some(message.id) {
                Style::new().reversed()
            } else {
                Style::new()
            })
        }
    });
    let lines: Vec<_> = lines.collect();
    canvas.lines(area, lines);
}

fn title(app: &App, topic: Option<&Target>) -> Line<'static> {
    let Some(target) = topic else { return Line::from_iter(["Everything".bold(), " said on this machine".dim()]) };
    let about = app.snapshot.iter().find_map(|snapshot| {
        let agent = snapshot.peers.iter().find(|peer| member(&peer.mesh, &peer.address) == *target);
        let room = snapshot.rooms.iter().find(|room| room.address == *target).map(|room| {
            let members = agentmoot_protocol::render::count(room.members.len(), "member");
            room.topic.as_ref().map_or(members.clone(), |topic| format!("{members} · {}", text::line(topic)))
        });
        agent.map(|agent| agent.status.to_string()).or(room)
    });
    Line::from_iter([app.name_of(target).bold(), about.map(|about| format!(" · {about}")).unwrap_or_default().dim()])
}

/// Who wrote, and when. A name holds no space, so none can pass for the words that moot adds.
pub fn heading(canvas: &Canvas, app: &App, message: &Message, shows_to: bool) -> Vec<Span<'static>> {
    let from = app.name_of(&member(&message.mesh, &message.from));
    let mut spans = vec![match message.from_kind {
        Kind::Person => format!("{from} (you)").cyan().bold(),
        _ => from.bold(),
    }];
    if shows_to {
        let name = |to: &Target| {
            let to = Target { mesh: message.mesh.clone(), place: to.place.clone() };
            let is_person =
                matches!(&to.place, Place::Member(address) if address.machine().is_none()) && !app.is_foreign(&to);
            app.name_of(&to) + if is_person { " (you)" } else { "" }
        };
        spans.push(format!(" → {}", message.to.0.iter().map(name).collect::<Vec<_>>().join(", ")).into());
    }
    spans.push(format!("  {}", canvas.time(message.at)).dim());
    spans.extend(message.after_reading.as_ref().map(|outsider| format!("  after reading {outsider}").dim()));
    spans.extend((message.priority == Priority::Now && message.from_kind != Kind::Notice).then(|| "  urgent".yellow()));
    spans
}
