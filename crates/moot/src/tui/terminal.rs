//! The person's terminal: taking it over, lending it to `moot attach`, and leaving it as it was however moot ends.

use std::io::{self, BufWriter, IsTerminal, Read, Stdout};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::{env, panic, thread};

use agentmoot_host::Program;
use agentmoot_protocol::{Code, Result, Target};
use crossterm::event::{DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use crossterm::{cursor, execute};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use ratatui::style::Color;
use rustix::process::{Pid, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;

use super::Event;

pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    has_colour: bool,
    program: Program,
    events: Sender<Event>,
    /// Lets the thread that reads keys go on. While it waits for this, another program can have them.
    reader: Sender<()>,
    attached: Option<Child>,
}

impl Terminal {
    pub fn check(json: bool) -> Result<()> {
        let is_capable = env::var_os("TERM").is_none_or(|term| term != "dumb");
        if !json && is_capable && io::stdin().is_terminal() && io::stdout().is_terminal() {
            return Ok(());
        }
        let hint = "Run it in one, without --json. A script can follow `moot overview --json`.";
        Err(Code::Usage.error("the TUI needs a terminal", hint))
    }

    pub fn open(program: Program, events: Sender<Event>) -> io::Result<Self> {
        let (mut signals, to) = (Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?, events.clone());
        thread::spawn(move || signals.forever().try_for_each(|signal| to.send(Event::Signal(signal)).ok()));
        // A release build aborts without unwinding, so only a hook can restore the terminal.
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |cause| {
            restore();
            report(cause);
            std::process::exit(101)
        }));
        let screen = ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(64 * 1024, io::stdout())))?;
        let has_colour = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let ((reader, leave), to) = (mpsc::channel(), events.clone());
        let mut terminal = Self { screen, has_colour, program, events, reader, attached: None };
        terminal.enter()?;
        thread::spawn(move || {
            let read = || crossterm::event::read().map_or(Event::Signal(SIGHUP), Event::Input);
            while to.send(read()).is_ok() && leave.recv().is_ok() {}
        });
        Ok(terminal)
    }

    fn enter(&mut self) -> io::Result<()> {
        enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste, EnableFocusChange)?;
        self.clear()
    }

    /// `ratatui::Terminal::clear` would ask the terminal where its cursor is, and wait for the answer.
    pub fn clear(&mut self) -> io::Result<()> {
        let size = self.screen.size()?;
        self.screen.resize(size.into())
    }

    pub fn read_on(&self) {
        if !self.is_lent() {
            let _ = self.reader.send(());
        }
    }

    pub fn paint<T: Default>(&mut self, draw: impl FnOnce(&mut Frame) -> T) -> io::Result<T> {
        let mut drawn = T::default();
        self.screen.draw(|frame| {
            drawn = draw(frame);
            for cell in &mut frame.buffer_mut().content {
                // The last barrier between anybody's text and the terminal.
                if cell.symbol().contains(char::is_control) {
                    cell.set_char(char::REPLACEMENT_CHARACTER);
                }
                if !self.has_colour {
                    cell.set_fg(Color::Reset).set_bg(Color::Reset);
                }
            }
        })?;
        Ok(drawn)
    }

    pub fn suspend(&mut self) -> io::Result<()> {
        restore();
        signal_hook::low_level::raise(SIGTSTP)?;
        self.enter()
    }

    pub fn is_lent(&self) -> bool {
        self.attached.is_some()
    }

    /// Raw mode stays on meanwhile, so that the modes to restore are the person's own, however the child ends.
    pub fn attach(&mut self, session: &Target) -> io::Result<()> {
        leave_screen();
        let mut command = Command::new(&self.program.path);
        match command.args(["attach", &session.to_string()]).stderr(Stdio::piped()).spawn() {
            Ok(mut child) => {
                let (errors, to) = (child.stderr.take(), self.events.clone());
                self.attached = Some(child);
                thread::spawn(move || {
                    let mut complaint = String::new();
                    let _ = errors.map(|mut errors| errors.read_to_string(&mut complaint));
                    drop(to.send(Event::Detached(complaint)));
                });
                Ok(())
            }
            Err(cause) => self.enter().and(Err(cause)),
        }
    }

    /// Returns whether the child succeeded.
    pub fn take_back(&mut self) -> io::Result<bool> {
        let status = self.attached.take().map(|mut child| child.wait()).transpose()?;
        self.enter()?;
        self.read_on();
        Ok(status.is_some_and(|status| status.success()))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Some(mut child) = self.attached.take() {
            let _ = rustix::process::kill_process(Pid::from_child(&child), Signal::TERM);
            let _ = child.wait();
        }
        // Or ratatui would try when it is dropped, and complain to a terminal that may have gone.
        let _ = self.screen.show_cursor();
        restore();
    }
}

fn leave_screen() {
    let _ = execute!(io::stdout(), DisableFocusChange, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
}

fn restore() {
    leave_screen();
    let _ = disable_raw_mode();
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing in the real binary panics on request, so this test runs itself on a terminal.
    #[test]
    fn a_panic_restores_the_terminal_before_it_is_reported() {
        if env::var_os("PANICS").is_some() {
            // As in a release build, nothing is dropped.
            std::mem::forget(Terminal::open(Program::current().unwrap(), mpsc::channel().0).unwrap());
            panic!("on purpose");
        }
        let script = r#"modes=$(stty -g); "$PANICS" --nocapture a_panic_restores; test "$modes" = "$(stty -g)""#;
        let mut command = Command::new("script");
        command.args(["-qec", script, "/dev/null"]).env_clear().env("PATH", "/usr/bin:/bin");
        let output = command.env("PANICS", env::current_exe().unwrap()).stdin(Stdio::null()).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        let [entered, left, reported] = ["\x1b[?1049h", "\x1b[?1049l", "on purpose"].map(|mark| said.find(mark));
        assert!(output.status.success() && entered.is_some() && entered < left && left < reported, "{said:?}");
    }
}
