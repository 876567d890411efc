//! Reading a session, typing into it, and ending it.

use agentmoot_host::Process;
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::sessions::{Captured, Killed, Type, Typed};
use agentmoot_protocol::{Code, Id, Result, limits};

use super::record::Record;
use super::{Entry, Reply};
use crate::state::State;
use crate::writer::then;

impl State {
    /// The last `lines`, and of those the last `bytes`.
    pub fn capture_session(&mut self, id: Id, lines: Option<usize>, bytes: usize, reply: Reply<Captured>) {
        let name = match self.sessions.entry(id) {
            Ok(entry) => entry.record.name.clone(),
            Err(error) => return reply(self, Err(error)),
        };
        let capture = move |keeper: &mut agentmoot_terminal::Keeper| {
            let mut text =
                keeper.capture(id, lines.unwrap_or(limits::USUAL_CAPTURE)).map_err(|error| match error.code {
                    Code::NotFound => Code::Unavailable.error(
                        "the session's terminal is gone, and its output with it",
                        "`moot resume NAME` starts it again.",
                    ),
                    _ => error,
                })?;
            text.drain(..text.ceil_char_boundary(text.len().saturating_sub(bytes)));
            Ok(Captured { id, name, machine: None, text })
        };
        self.with_keeper(capture, reply);
    }

    /// The same `stroke` again types nothing.
    pub fn type_into_session(&mut self, id: Id, stroke: Id, op: Type, actor: String, reply: Reply<Typed>) {
        let (desk, jobs) = match self.sessions.entry(id).map(|entry| entry.record.end) {
            Ok(Some(_)) => return reply(self, Ok(Typed { id, ignored: true })),
            found => match found.and_then(|_| self.desk()) {
                Ok(ways) => ways,
                Err(error) => return reply(self, Err(error)),
            },
        };
        self.note_typing(id, actor);
        let done = move |typed: Result<()>| jobs.reply(reply, typed.map(|()| Typed { id, ignored: false }));
        desk.run(move |keeper| keeper.enter(id, stroke, &op.text, op.keys, done));
    }

    fn note_typing(&mut self, id: Id, actor: String) {
        let Some(entry) = self.sessions.all.get_mut(&id) else { return };
        if entry.typed.as_ref().is_none_or(|(at, last)| *last != actor || self.now - *at > limits::NOTED_FOR) {
            let note = Note::new(AuditKind::Session, &actor, &entry.record.name, "typed into it").about(id);
            entry.typed = Some((self.now, actor));
            self.audit_soon(note);
        }
    }

    /// Ends a session if it runs, and forgets it.
    pub fn kill_session(&mut self, id: Id, actor: String, reply: Reply<Killed>) {
        let (killed, process) = match self.idle_entry(id) {
            Ok(Entry { record, shown, .. }) => {
                (Killed { id, name: record.name.clone(), was: shown.status }, record.process)
            }
            Err(error) => return reply(self, Err(error)),
        };
        self.sessions.busy.insert(id, killed.name.clone());
        let note = Note::new(AuditKind::Session, actor, &killed.name, killed.verb()).about(id);
        let forget = move |state: &mut State, forgotten: Result<()>| {
            if forgotten.is_ok() {
                super::record::delete_files(&state.home, id);
                state.drop_session(id);
            }
            state.release_session(id);
            reply(state, forgotten.map(|()| killed));
        };
        end_and(self, id, process, Box::new(forget), move |state, tx| {
            Record::delete(tx, id).and_then(|()| state.audit(tx, note))
        });
    }

    /// A session that is not being started or killed.
    pub(super) fn idle_entry(&self, id: Id) -> Result<&Entry> {
        match self.sessions.busy.get(&id) {
            Some(name) => Err(Code::Conflict.error(format!("{name} is being started or killed"), "Try again.")),
            None => self.sessions.entry(id),
        }
    }

    pub(super) fn release_session(&mut self, id: Id) {
        self.sessions.busy.remove(&id);
        self.resume(id);
    }
}

/// Hangs a terminal up, and kills its program if that does not end it.
pub fn end(state: &mut State, id: Id, process: Option<Process>, reply: Reply<()>) {
    end_and(state, id, process, reply, |_, _| Ok(()));
}

/// The same, with a change to the store once it is over.
fn end_and(
    state: &mut State,
    id: Id,
    process: Option<Process>,
    reply: Reply<()>,
    change: impl FnOnce(&State, &mut agentmoot_hub::Tx) -> Result<()> + Send + 'static,
) {
    let (desk, jobs) = match state.desk() {
        Ok(ways) => ways,
        Err(error) => return reply(state, Err(error)),
    };
    desk.run(move |keeper| {
        let closed = keeper.close(id);
        std::thread::spawn(move || {
            process.filter(|_| closed.is_ok()).inspect(|process| process.kill_group_after(limits::HANG_UP.into()));
            jobs.post(0, move |state, group| {
                state.outdated.set(true);
                match closed.and_then(|()| group.change(|tx| change(state, tx))) {
                    Ok(()) => Box::new(move |state, committed| reply(state, committed.clone())),
                    Err(error) => then(move |state| reply(state, Err(error))),
                }
            });
        });
    });
}
