//! `attach` to a session of another machine: its screens are painted here, and the keys are typed there.

use std::collections::VecDeque;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;

use agentmoot_client::{Dial, Sender, link};
use agentmoot_protocol::catalogue::{Input, Operation};
use agentmoot_protocol::ops::sessions::{Frame, SessionView, Type, Typed};
use agentmoot_protocol::terminal::{Key, Screen, Size};
use agentmoot_protocol::wire::{self, Response, Ticket};
use agentmoot_protocol::{Code, Error, Id, Result, Target, Timestamp, limits, quote};
use crossterm::event::{self, KeyCode, KeyEvent, KeyModifiers};
use crossterm::terminal::{self, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

enum Event {
    Input(event::Event),
    Daemon(Box<Result<Response>>),
    Signal(i32),
}

enum Stroke {
    Text(String),
    /// By name, so that tmux writes it as the program has asked for it.
    Key(Key),
}

struct Attached {
    daemon: Sender,
    session: Target,
    label: String,
    /// This terminal's, whose last row is moot's.
    size: Size,
    screen: Screen,
    remark: &'static str,
    viewing: Option<Ticket>,
    /// One call types at a time, so nothing follows input that may have been lost.
    typing: Option<Ticket>,
    untyped: VecDeque<Type>,
    is_leaving: bool,
}

/// `session` names it for good, and `label` for the person.
pub fn attach(dial: Dial, session: Target, label: String) -> Result<ExitCode> {
    let ((daemon, mut receiver), (events, queue)) = (link(dial), mpsc::channel());
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM]).map_err(unusable)?;
    let _taken = Taken::over().map_err(unusable)?;
    let (columns, rows) = terminal::size().map_err(unusable)?;
    feed(&events, move || signals.forever().next().map(Event::Signal));
    feed(&events, || Some(event::read().map_or(Event::Signal(SIGHUP), Event::Input)));
    feed(&events, move || receiver.next(None).transpose().map(|response| Event::Daemon(Box::new(response))));
    let mut attached = Attached {
        daemon,
        session,
        label,
        size: Size::new(columns, rows),
        screen: Screen::blank(),
        remark: "",
        viewing: None,
        typing: None,
        untyped: VecDeque::new(),
        is_leaving: false,
    };
    attached.view(None)?;
    while let Ok(first) = queue.recv() {
        for event in [first].into_iter().chain(queue.try_iter().take(limits::TYPED)) {
            match event {
                Event::Signal(signal) => return Ok(ExitCode::from(128 + signal as u8)),
                Event::Daemon(response) => attached.hear((*response)?)?,
                Event::Input(event::Event::Resize(columns, rows)) => {
                    attached.size = Size::new(columns, rows);
                    attached.view(None)?;
                }
                // The first waits for what was typed before it.
                Event::Input(event::Event::Key(key)) if is_leave(key) && attached.is_leaving => {
                    return Ok(ExitCode::SUCCESS);
                }
                Event::Input(event::Event::Key(key)) => attached.press(key),
                Event::Input(_) => {}
            }
        }
        if attached.typing.is_none() {
            attached.typing = attached.untyped.pop_front().map(|next| attached.call(&next)).transpose()?;
        }
        if attached.is_leaving && attached.typing.is_none() {
            break;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn feed(events: &mpsc::Sender<Event>, mut next: impl FnMut() -> Option<Event> + Send + 'static) {
    let events = events.clone();
    thread::spawn(move || while next().is_some_and(|event| events.send(event).is_ok()) {});
}

fn unusable(cause: io::Error) -> Error {
    Error::io("use the terminal", cause)
}

impl Attached {
    fn call(&self, op: &impl Operation) -> Result<Ticket> {
        let ticket = self.daemon.call(&Input::of(op)?, Id::fresh(Timestamp::now()));
        self.daemon.flush();
        Ok(ticket)
    }

    fn view(&mut self, after: Option<i64>) -> Result<()> {
        self.viewing.take().inspect(|ticket| self.daemon.cancel(*ticket));
        let viewport = Some(Size::new(self.size.columns, self.size.rows - 1));
        self.viewing = Some(self.call(&SessionView { session: self.session.clone(), viewport, after })?);
        self.paint().map_err(unusable)
    }

    fn hear(&mut self, response: Response) -> Result<()> {
        let (ticket, outcome) = match response {
            Response::Done { ticket, output, .. } => (ticket, Ok(output)),
            Response::Failed { ticket, error } => (ticket, Err(error)),
            _ => return Ok(()),
        };
        if self.viewing.take_if(|viewing| *viewing == ticket).is_some() {
            let Frame { screen, cursor, .. } = wire::decode(&outcome.map_err(|error| self.with_doubt(error))?)?;
            self.screen = screen;
            return self.view(Some(cursor));
        }
        if self.typing.take_if(|typing| *typing == ticket).is_some() {
            let remark = match outcome.and_then(|output| wire::decode::<Typed>(&output)) {
                Ok(Typed { ignored: true, .. }) => " (dead)",
                Ok(_) => "",
                Err(error) if error.code == Code::Forbidden => " (you may watch, and not type)",
                Err(error) => return Err(error),
            };
            self.untyped.retain(|_| remark.is_empty());
            if std::mem::replace(&mut self.remark, remark) != remark {
                self.paint().map_err(unusable)?;
            }
        }
        Ok(())
    }

    fn with_doubt(&self, error: Error) -> Error {
        match self.typing {
            Some(_) => {
                Error { message: format!("{}, and your last keys may not have arrived", error.message), ..error }
            }
            None => error,
        }
    }

    fn press(&mut self, key: KeyEvent) {
        self.is_leaving |= is_leave(key);
        let Some(stroke) = stroke(key).filter(|_| !self.is_leaving) else { return };
        // A call types its text first, and then its keys.
        let takes = |last: &Type| {
            last.text.len() + last.keys.len() < limits::TYPED / 2
                && (last.keys.is_empty() || matches!(stroke, Stroke::Key(_)))
        };
        let last = match self.untyped.back_mut() {
            Some(last) if takes(last) => last,
            _ => self.untyped.push_back_mut(Type {
                session: self.session.clone(),
                text: String::new(),
                keys: Vec::new(),
            }),
        };
        match stroke {
            Stroke::Text(text) => last.text += &text,
            Stroke::Key(key) => last.keys.push(key),
        }
    }

    /// A screen that is larger than this terminal is cut, so that its caret shows.
    fn paint(&self) -> io::Result<()> {
        let (Size { columns, rows }, Screen { lines, caret, .. }) = (self.size, &self.screen);
        let hidden = caret.map_or(0, |(_, row)| row.saturating_sub(rows - 2));
        let mut out = String::from("\x1b[?25l");
        for row in 0..(rows - 1).saturating_add(hidden).min(limits::SCREEN) {
            // A line's style carries on into the next, so it is put aside while that is wiped.
            let (place, line) = (row.saturating_sub(hidden) + 1, lines.get(usize::from(row)).map_or("", |line| line));
            let _ = write!(out, "\x1b[{place}H\x1b7\x1b[m\x1b[2K\x1b8{line}");
        }
        let (name, leave) = (format!(" {}{}", self.label, self.remark), "Ctrl-\\ leaves it running ");
        let status = format!("{name} {leave:>0$}", usize::from(columns).saturating_sub(name.len() + 1));
        let _ = write!(out, "\x1b[{rows}H\x1b[0;7m{}\x1b[m", quote::start(&status, columns.into()));
        if let Some((column, row)) = caret {
            let _ = write!(out, "\x1b[{};{}H\x1b[?25h", row - hidden + 1, column.saturating_add(1));
        }
        let mut stdout = io::stdout().lock();
        stdout.write_all(out.as_bytes()).and_then(|()| stdout.flush())
    }
}

/// Terminals send Ctrl-\ and Ctrl-4 alike.
fn is_leave(key: KeyEvent) -> bool {
    key.modifiers == KeyModifiers::CONTROL && matches!(key.code, KeyCode::Char('4' | '\\'))
}

fn stroke(KeyEvent { code, modifiers, .. }: KeyEvent) -> Option<Stroke> {
    let held = |modifier, prefix| if modifiers.contains(modifier) { prefix } else { "" };
    let (control, alt) = (held(KeyModifiers::CONTROL, "C-"), held(KeyModifiers::ALT, "M-"));
    let name = match code {
        KeyCode::Char(letter) if control.is_empty() => {
            return Some(Stroke::Text(format!("{}{letter}", held(KeyModifiers::ALT, "\x1b"))));
        }
        KeyCode::Enter if modifiers.is_empty() => return Some(Stroke::Text("\n".into())),
        KeyCode::Char(' ') => "Space".into(),
        KeyCode::Char(digit @ '4'..='7') => char::from(digit as u8 - b'4' + b'\\').into(),
        KeyCode::Char(letter) => letter.into(),
        KeyCode::BackTab => return "BTab".parse().ok().map(Stroke::Key),
        KeyCode::Backspace => "BSpace".into(),
        KeyCode::Esc => "Escape".into(),
        KeyCode::F(number) => format!("F{number}"),
        // The others have the same names in tmux.
        code => format!("{code:?}"),
    };
    format!("{control}{alt}{}{name}", held(KeyModifiers::SHIFT, "S-")).parse().ok().map(Stroke::Key)
}

/// The terminal, until this is dropped.
struct Taken;

impl Taken {
    fn over() -> io::Result<Self> {
        // A release build aborts without unwinding.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |cause| {
            drop(Self);
            report(cause)
        }));
        let taken = terminal::enable_raw_mode().map(|()| Self)?;
        execute!(io::stdout(), EnterAlternateScreen, DisableLineWrap).map(|()| taken)
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), EnableLineWrap, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}
