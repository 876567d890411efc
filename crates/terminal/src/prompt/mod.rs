//! Types what no person is there to type: a doorbell, or a first prompt. Each waits and looks between its
//! steps, so it runs on a thread of its own and borrows the keeper's for a moment at a time.
//!
//! Nothing is ever erased, and the only key that a program gets is Enter.

mod sight;

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Instant;

use agentmoot_host::{Home, Process, file};
use agentmoot_protocol::terminal::Key;
use agentmoot_protocol::wire::Ringing;
use agentmoot_protocol::{Code, Id, Result, Timestamp, limits};

use self::sight::Prompt;
pub(crate) use self::sight::{Input, REPRINT, Sight};
use crate::{Desk, Multiplexer, activity, launch};

/// Hands what a line holds so far to its reader, and is not itself read.
const PUSH: u8 = 4;

#[derive(Clone)]
pub struct Doorbell {
    pub text: String,
    /// The prompt to ring at, if the person has named one.
    pub mark: Option<String>,
    /// The client that it is meant for, which must have the terminal.
    pub client: Option<Process>,
}

impl Doorbell {
    /// Types the text at an empty prompt, and Enter only if the prompt then holds that and nothing else.
    pub fn ring(&self, desk: &Desk, terminal: Id) -> Ringing {
        let ring = || {
            let mut last = None;
            while last != Some(Prompt::Rung) {
                last = Some(self.step(desk, terminal, last)?);
            }
            Ok(())
        };
        ring().map_or_else(Ringing::Failed, |()| Ringing::Rang)
    }

    /// Waits for a still screen on which the `last` step shows, and takes the next if one more look is the same.
    fn step(&self, desk: &Desk, terminal: Id, last: Option<Prompt>) -> Result<Prompt, String> {
        let judge = |sight: &Sight| sight.prompt(self.mark.as_deref(), &self.text);
        let has_moved_on = |sight: &Sight| match last {
            None => true,
            Some(Prompt::Unseen) => judge(sight) != Ok(Prompt::Unseen),
            Some(Prompt::Empty | Prompt::Rung) => judge(sight) == Ok(Prompt::Rung),
        };
        let sight = settle(desk, terminal, has_moved_on).map_err(|error| error.message)?;
        let sight = sight.ok_or(if last.is_some() { "its prompt did not show it alone" } else { "it is printing" })?;
        let (prompt, Self { text, client, .. }) = (judge(&sight)?, self.clone());
        if client.is_some_and(|client| !client.is_in_foreground()) {
            return Err("another program has its terminal".into());
        }
        let typed = desk.ask(move |keeper| {
            let (tmux, stroke) = (&mut keeper.multiplexer, Id::fresh(Timestamp::now()));
            match prompt {
                _ if tmux.sight(terminal)? != sight => Err(Code::Conflict.error("its screen has just changed", "")),
                Prompt::Unseen => tmux.press(terminal, stroke, &[REPRINT], &[]),
                Prompt::Empty => tmux.press(terminal, stroke, text.as_bytes(), &[]),
                Prompt::Rung => tmux.press(terminal, stroke, &[], &[Key::enter()]),
            }
        });
        typed.map(|()| prompt).map_err(|error| error.message)
    }
}

/// A screen that is `wanted` and the same in two looks, unless there is none soon.
fn settle(desk: &Desk, terminal: Id, wanted: impl Fn(&Sight) -> bool) -> Result<Option<Sight>> {
    let mut last = None;
    for _ in 0..limits::LOOKS {
        let sight = desk.ask(move |keeper| keeper.multiplexer.sight(terminal))?;
        if last.as_ref() == Some(&sight) && wanted(&sight) {
            return Ok(last);
        }
        last = Some(sight);
        sleep(limits::LOOK.into());
    }
    Ok(None)
}

/// A first prompt waits in an owner-only file until it is handed over, so a crash or a failed set-up keeps it.
pub struct FirstPrompt(pub PathBuf);

impl FirstPrompt {
    pub fn of(home: &Home, terminal: Id) -> Self {
        Self(home.sessions().join(format!("{terminal}.prompt")))
    }

    pub fn save(&self, text: &str) -> Result<()> {
        file::replace(&self.0, text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end_matches('\n'))
    }

    pub fn waits(&self) -> bool {
        self.0.exists()
    }

    pub fn delete(&self) {
        let _ = std::fs::remove_file(&self.0);
    }

    /// For a client that takes it as an argument.
    pub fn take(path: &Path) -> Result<Option<String>> {
        file::read(path).inspect(|_| Self(path.into()).delete())
    }

    /// Pastes and enters it once the program that `process` becomes is ready, however long that takes.
    pub fn deliver(&self, desk: &Desk, terminal: Id, process: Process, command: &[String]) {
        // What was meant for an agent is not for the shell in `agent; exec bash`, nor for what is run from that.
        let is_for_shell = command.split_first().is_some_and(|(program, arguments)| {
            activity::is_shell(program.rsplit('/').next().unwrap_or(program), || arguments.into())
        });
        let mut began = Instant::now();
        while process.is_alive() && self.waits() {
            let is_overdue = began.elapsed() > limits::SILENT_START.into();
            let is_ready = |sight: &Sight| {
                sight.takes_first_prompt(is_overdue) && (is_for_shell || !activity::is_under_shell(process))
            };
            if launch::is_launcher(process) {
                began = Instant::now();
            } else if self.offer(desk, terminal, process, is_ready) == Ok(true) {
                return self.delete();
            }
            sleep((began.elapsed() / 10).clamp(limits::LOOK.into(), limits::SLOW_PASS.into()));
        }
    }

    /// The terminal remembers each stroke, so a second try repeats none.
    fn offer(&self, desk: &Desk, terminal: Id, process: Process, is_ready: impl Fn(&Sight) -> bool) -> Result<bool> {
        let look = || desk.ask(move |keeper| keeper.multiplexer.sight(terminal));
        if !is_ready(&look()?) {
            return Ok(false);
        }
        // A program may ask for single keys only to query its terminal.
        sleep(limits::LOOK.into());
        let sight = look()?;
        let Some(text) = file::read(&self.0)?.filter(|_| is_ready(&sight)) else {
            return Ok(false);
        };
        let bytes = if sight.input == Input::Keys { text.clone().into_bytes() } else { in_pieces(&text) };
        let stroke = |what| Id::derived(&format!("{what} {process:?}"));
        let (paste, enter) = (stroke("paste"), stroke("enter"));
        desk.ask(move |keeper| keeper.multiplexer.paste(terminal, paste, &bytes))?;
        let after = settle(desk, terminal, |_| true)?.map_or_else(look, Ok)?;
        if after.has_opened_dialog(&sight, &text) {
            return Ok(true);
        }
        desk.ask(move |keeper| keeper.multiplexer.press(terminal, enter, &[], &[Key::enter()])).map(|()| true)
    }
}

/// The kernel drops the rest of a line that outgrows its buffer.
fn in_pieces(text: &str) -> Vec<u8> {
    let lines =
        text.split('\n').map(|line| line.as_bytes().chunks(limits::BUFFERED_LINE / 2).collect::<Vec<_>>().join(&PUSH));
    lines.collect::<Vec<_>>().join(&b'\n')
}
