//! The terminal interface. Like any front it holds no rules: it shows what the daemon says, and asks it to act.
//!
//! One thread owns the [`App`], and sleeps until an [`Event`] comes or something on the screen is due to change.
//! Each tab and dialog has a module for its state and keys. [`draw`] paints them, and changes nothing but their
//! scrolling and their note of what has been on the screen.

mod app;
mod approvals;
mod away;
mod daemon;
mod draw;
mod field;
mod fleet;
mod list;
mod preview;
mod search;
mod spawn;
mod talk;
mod terminal;
mod text;
mod transcript;

use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use agentmoot_host::Program;
use agentmoot_protocol::ops::tui::Tui;
use agentmoot_protocol::wire::Response;
use agentmoot_protocol::{Error, Result, Span, Timestamp, limits};

use self::app::{App, Errand};
use self::daemon::{Daemon, Line};
use self::terminal::Terminal;
use crate::commands::Context;

/// The least time between two paints, unless a key asks for one.
const FRAME: Span = Span::millis(16);

enum Event {
    /// No more is read until [`Terminal::read_on`].
    Input(crossterm::event::Event),
    Daemon(Line, Box<Result<Response>>),
    /// `moot attach` has ended, with this on its standard error.
    Detached(String),
    Signal(i32),
}

/// Whether bare `moot` can open it here.
pub fn is_possible(json: bool) -> bool {
    Terminal::check(json).is_ok()
}

pub fn tui(context: &Context, _: Tui) -> Result<ExitCode> {
    Terminal::check(context.console.json)?;
    context.client()?.welcome(limits::PATIENCE)?;
    let (dial, program, (events, queue)) = (context.dial()?, Program::current()?, mpsc::channel());
    let mut app = App::new(dial.home.clone(), Daemon::connect(dial, program.clone(), &events));
    let ran = Terminal::open(program, events).and_then(|mut terminal| run(&mut app, &mut terminal, &queue));
    app.away.save();
    ran.map_err(|cause| Error::io("use the terminal", cause))
}

fn run(app: &mut App, terminal: &mut Terminal, queue: &Receiver<Event>) -> std::io::Result<ExitCode> {
    let (mut painted, mut due) = (Timestamp::default(), Some(Timestamp::default()));
    loop {
        app.daemon.flush();
        let pause = due.map_or(Duration::MAX, |due| (due - Timestamp::now()).into());
        let event = queue.recv_timeout(pause).ok();
        app.now = Timestamp::now();
        let is_urgent = !matches!(event, Some(Event::Daemon(..)));
        match event {
            None => {}
            Some(Event::Signal(signal)) => return Ok(ExitCode::from(128 + signal as u8)),
            Some(Event::Daemon(line, response)) => app.hear(line, *response),
            Some(Event::Detached(complaint)) => {
                let has_succeeded = terminal.take_back()?;
                app.detached(has_succeeded, &complaint);
            }
            Some(Event::Input(input)) => {
                app.input(input);
                match app.errand.take() {
                    Some(Errand::Quit) => return Ok(ExitCode::SUCCESS),
                    Some(Errand::Attach(session)) => terminal.attach(&session)?,
                    Some(Errand::Suspend) => terminal.suspend()?,
                    Some(Errand::Repaint) => terminal.clear()?,
                    None => {}
                }
                terminal.read_on();
            }
        }
        app.follow_selection(terminal.is_lent());
        due = if terminal.is_lent() {
            None
        } else if !is_urgent && (painted..painted + FRAME).contains(&app.now) {
            Some(painted + FRAME)
        } else {
            painted = app.now;
            let ticks = terminal.paint(|frame| draw::draw(frame, app))?;
            ticks.into_iter().chain(app.read_shown_mail()).chain(app.preview.retry_at).min()
        };
    }
}
