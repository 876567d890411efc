//! The live screen of the selected session. It passes through a terminal in memory, so only cells come out.

use std::num::NonZeroU16;

use agentmoot_protocol::ops::sessions::SessionView;
use agentmoot_protocol::terminal::{Screen, SessionStatus};
use agentmoot_protocol::{Code, Id, Span, Timestamp};

use super::app::App;
use super::daemon::Line;
use super::fleet::Split;

/// The pause before a screen that could not be had, as from a machine that is away, is asked for again.
const RETRY: Span = Span::seconds(5);

#[derive(Default)]
pub struct Preview {
    of: Option<(Id, SessionStatus)>,
    /// Or why there is none.
    pub terminal: Option<Result<vt100::Parser, String>>,
    pub retry_at: Option<Timestamp>,
}

fn emulate(Screen { size, lines, .. }: &Screen) -> vt100::Parser {
    let [rows, columns] = [size.rows, size.columns].map(|count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN));
    let mut terminal = vt100::Parser::new(rows, columns, 0);
    for (row, line) in (1..=size.rows).zip(lines) {
        terminal.process(format!("\x1b[{row}H{line}").as_bytes());
    }
    terminal
}

impl App {
    pub fn follow_session(&mut self, is_shown: bool) {
        let row = self.fleet.rows.selected().filter(|_| is_shown && self.fleet.split != Split::List);
        let session = row.and_then(|row| row.session.as_ref());
        let of = session.map(|session| (session.id, session.status));
        if of == self.preview.of && self.preview.retry_at.is_none_or(|at| self.now < at) {
            return;
        }
        // With no viewport: a glance must not resize a session, least of all one that someone works in.
        let view = session.map(|session| SessionView { session: session.target(), viewport: None, after: None });
        self.preview = Preview { of, ..Preview::default() };
        self.daemon.stop_reading::<SessionView>();
        view.into_iter().for_each(|view| self.view(view));
    }

    fn view(&mut self, view: SessionView) {
        self.call(Line::Reads, &view.clone(), move |app, frame| match frame {
            Ok(frame) => {
                app.preview.terminal = Some(Ok(emulate(&frame.screen)));
                app.view(SessionView { after: Some(frame.cursor), ..view });
            }
            Err(error) => {
                app.preview.terminal = Some(Err(format!("{}. {}", error.message, error.hint)));
                app.preview.retry_at = matches!(error.code, Code::Timeout | Code::Unavailable).then(|| app.now + RETRY);
            }
        });
    }
}
