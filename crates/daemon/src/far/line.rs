//! The questions that this machine has put to another: in order, at a pace that a hub allows, and never
//! twice if they change something.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use agentmoot_protocol::catalogue::{Effect, Input, Spec};
use agentmoot_protocol::{Address, Code, Error, Id, Result, Span, Timestamp, limits};

use super::{Remote, Request, Word};
use crate::calls::Progress;
use crate::chores::Chore;
use crate::state::State;

#[derive(Default)]
pub struct Line {
    pass: Pass,
    questions: BTreeMap<Id, Question>,
    /// Those that wait to be sent, or to have their next part asked for.
    queue: VecDeque<Id>,
    /// When all that has gone either way is paid for.
    paid_at: Timestamp,
}

#[derive(Clone, Copy, Default)]
enum Pass {
    #[default]
    None,
    Knocked(Id, Timestamp),
    Held {
        pass: Id,
        since: Timestamp,
        turn: u64,
    },
}

struct Question {
    spec: &'static Spec,
    request: Request,
    until: Timestamp,
    was_sent: bool,
    /// The parts of its answer so far.
    answer: Vec<u8>,
    outcome: Outcome,
}

type Outcome = Rc<RefCell<Option<Result<Vec<u8>>>>>;

/// A question under way. Dropping it withdraws the question.
pub struct Asking {
    id: Id,
    outcome: Outcome,
}

impl Asking {
    pub fn take(&self) -> Option<Result<Vec<u8>>> {
        self.outcome.take()
    }

    /// What its call must do while there is no outcome. There is one by the question's own deadline.
    pub fn pending(&self, now: Timestamp) -> Option<Progress> {
        self.outcome.borrow().is_none().then_some(Progress::Await(self.id, now + limits::TERMINAL_CALL))
    }
}

impl Line {
    pub fn timers(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        let pass = match &mut self.pass {
            Pass::Knocked(_, since) | Pass::Held { since, .. } => Some(since),
            Pass::None => None,
        };
        self.questions.values_mut().map(|question| &mut question.until).chain(pass).chain([&mut self.paid_at])
    }

    /// Counts a note as a hub does.
    fn pay(&mut self, bytes: usize, now: Timestamp) {
        self.paid_at = self.paid_at.max(now) + limits::FAR_PACE.times(1 + (bytes / limits::NOTE_UNIT) as i64);
    }

    /// The next thing to say, if its time has come.
    fn next_word(&mut self, now: Timestamp) -> Option<(Id, Word)> {
        let id = *self.queue.front().filter(|_| self.paid_at <= now + limits::FAR_BURST)?;
        let question = self.questions.get_mut(&id)?;
        let word = match &mut self.pass {
            _ if !question.answer.is_empty() => Word::More(question.answer.len()),
            Pass::Held { pass, since, turn } if now - *since < limits::PASS_USED => {
                (*turn, question.was_sent) = (*turn + 1, true);
                Word::Ask { pass: *pass, turn: *turn, request: question.request.clone() }
            }
            Pass::Knocked(..) => return None,
            pass => {
                let knock = Id::fresh(now);
                *pass = Pass::Knocked(knock, now);
                return Some((knock, Word::Knock));
            }
        };
        self.queue.pop_front();
        self.pay(if let Word::Ask { request, .. } = &word { request.input.len() } else { 0 }, now);
        Some((id, word))
    }

    /// The next question then knocks, which voids whatever a hub still holds back.
    fn drop_pass(&mut self) {
        if matches!(self.pass, Pass::Held { .. }) {
            self.pass = Pass::None;
        }
    }

    fn remove(&mut self, id: Id) -> Option<Question> {
        self.queue.retain(|queued| *queued != id);
        self.questions.remove(&id)
    }
}

impl Question {
    /// The error for one that will get no answer, because of `cause`.
    fn lost(&self, cause: &Error) -> Error {
        if !self.was_sent || self.spec.effect == Effect::Read {
            return cause.clone();
        }
        Code::Timeout.error(
            format!("{}, so it is not known whether `{}` took effect", cause.message, self.spec.name),
            "Look with `moot sessions` or `moot capture` before you try again.",
        )
    }
}

fn unreachable(machine: &Address, why: &str) -> Error {
    Code::Unavailable.error(format!("{machine} {why}"), "See that moot runs there, with `moot status`, and try again.")
}

impl State {
    /// The other machine may hold the call for `input.wait`, and its answer may take `patience` more.
    pub(super) fn ask_far(&mut self, to: Remote, input: Input, key: Id, seat: u32, patience: Span) -> Asking {
        let (id, outcome) = (Id::fresh(self.now), Outcome::default());
        let Input { spec, bytes, wait, .. } = input;
        let request = Request { op: spec.name.into(), key, input: bytes, wait, seat };
        let until = self.now + wait + patience;
        let question = Question { spec, request, until, was_sent: false, answer: Vec::new(), outcome: outcome.clone() };
        match self.reach(to) {
            Err(error) => drop(outcome.replace(Some(Err(error)))),
            Ok(_) => {
                let line = self.far.lines.entry(to).or_default();
                line.questions.insert(id, question);
                line.queue.push_back(id);
            }
        }
        Asking { id, outcome }
    }

    /// Whether words can go now, or why they will not soon.
    fn reach(&self, to: Remote) -> Result<bool> {
        let team = self.teams.get(to.team)?;
        team.me()?;
        if let Some(trouble) = self.teams.trouble(team).filter(|_| !team.is_live()) {
            let problem = format!("{} is out of reach: {}", self.name_remote(to), trouble.message);
            return Err(Code::Unavailable.error(problem, "`moot status` shows the link to its hub."));
        }
        let removed = || Code::NotFound.error("that machine was removed", "`moot machine list` shows the rest.");
        self.present(to).map(|_| team.is_live()).ok_or_else(removed)
    }

    pub(super) fn send_questions(&mut self) {
        self.far.lines.retain(|_, line| !line.questions.is_empty() || self.now - line.paid_at < limits::PASS_HOLDS);
        for to in Vec::from_iter(self.far.lines.keys().copied()) {
            let (is_live, now) = (self.reach(to) == Ok(true), self.now);
            let Some(line) = self.far.lines.get_mut(&to) else { continue };
            let words: Vec<_> = std::iter::from_fn(|| is_live.then(|| line.next_word(now)).flatten()).collect();
            let knock = if let Pass::Knocked(_, at) = line.pass { Some(at + limits::PATIENCE) } else { None };
            let paced = Some(line.paid_at - limits::FAR_BURST).filter(|at| *at > now && !line.queue.is_empty());
            let due = line.questions.values().map(|question| question.until).chain(knock).chain(paced).min();
            due.inspect(|at| self.chores.plan(Chore::Viewers, *at));
            words.into_iter().for_each(|(id, word)| self.tell_far(to, id, word));
        }
    }

    /// Also withdraws the questions that nobody waits for.
    pub(super) fn give_up_overdue(&mut self) {
        for to in Vec::from_iter(self.far.lines.keys().copied()) {
            let Some(line) = self.far.lines.get(&to) else { continue };
            let silent = || unreachable(&self.name_remote(to), "does not answer");
            let is_ignored = matches!(line.pass, Pass::Knocked(_, at) if at + limits::PATIENCE <= self.now);
            if let Some(cause) = self.reach(to).err().or_else(|| is_ignored.then(silent)) {
                self.cut_line(to, &cause);
                continue;
            }
            let is_over = |question: &Question| question.until <= self.now || Rc::strong_count(&question.outcome) == 1;
            let over = line.questions.iter().filter(|(_, question)| is_over(question));
            let over = over.map(|(id, one)| (*id, one.was_sent, one.until <= self.now, one.lost(&silent())));
            for (id, was_sent, is_late, error) in over.collect::<Vec<_>>() {
                if was_sent {
                    self.tell_far(to, id, Word::Cancel);
                }
                if was_sent && is_late {
                    self.far.lines.entry(to).and_modify(Line::drop_pass);
                }
                self.conclude(to, id, Err(error));
            }
        }
    }

    /// The hub says that a machine is not there. With `about`, it says so of that note.
    pub fn lose_machine(&mut self, remote: Remote, about: Option<Id>) {
        let is_ours = |line: &Line, id| {
            line.questions.contains_key(&id) || matches!(line.pass, Pass::Knocked(knock, _) if knock == id)
        };
        if self.far.lines.get(&remote).is_some_and(|line| about.is_none_or(|id| is_ours(line, id))) {
            self.cut_line(remote, &unreachable(&self.name_remote(remote), "is offline"));
        }
    }

    fn cut_line(&mut self, to: Remote, cause: &Error) {
        for (id, question) in self.far.lines.remove(&to).into_iter().flat_map(|line| line.questions) {
            question.outcome.replace(Some(Err(question.lost(cause))));
            self.resume(id);
        }
    }

    fn conclude(&mut self, to: Remote, id: Id, outcome: Result<Vec<u8>>) {
        if let Some(question) = self.far.lines.get_mut(&to).and_then(|line| line.remove(id)) {
            question.outcome.replace(Some(outcome));
            self.resume(id);
        }
    }

    pub(super) fn hear_answer(&mut self, from: Remote, id: Id, word: Word) {
        let (now, machine) = (self.now, self.name_remote(from));
        let Some(line) = self.far.lines.get_mut(&from) else { return };
        if let (Word::Pass(pass), Pass::Knocked(knock, _)) = (&word, line.pass)
            && knock == id
        {
            line.pass = Pass::Held { pass: *pass, since: now, turn: 0 };
        }
        let is_queued = line.queue.contains(&id);
        let Some(question) = line.questions.get_mut(&id).filter(|_| !is_queued) else { return };
        let outcome = match word {
            Word::Part { from, of, bytes } if from == question.answer.len() && of <= limits::RESPONSE => {
                question.answer.extend(&bytes);
                let whole = (question.answer.len() >= of).then(|| std::mem::take(&mut question.answer));
                line.queue.extend(whole.is_none().then_some(id));
                line.pay(bytes.len(), now);
                whole.map(Ok)
            }
            Word::Failed(error) => {
                let Error { code, message, hint } = error.tamed();
                Some(Err(code.error(format!("{machine}: {message}"), format!("On that machine: {hint}"))))
            }
            Word::Void { .. } if question.spec.effect == Effect::Read => {
                question.answer.clear();
                line.queue.push_back(id);
                line.drop_pass();
                None
            }
            Word::Void { untaken } => {
                question.was_sent = !untaken;
                let why = if untaken {
                    "got this request late or out of turn, and refused it"
                } else {
                    "no longer knows this request, as after a restart"
                };
                let error = question.lost(&Code::Unavailable.error(format!("{machine} {why}"), "Try again."));
                line.drop_pass();
                Some(Err(error))
            }
            _ => None,
        };
        outcome.into_iter().for_each(|outcome| self.conclude(from, id, outcome));
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use agentmoot_protocol::catalogue::Operation;
    use agentmoot_protocol::ops::sessions::SessionView;
    use agentmoot_team::Allowance;

    use super::*;

    #[test]
    fn viewers_that_are_answered_at_once_never_pass_a_hubs_rate() {
        let start = Instant::now();
        for bytes in [100, limits::NOTE_UNIT - 1, limits::FAR_PART] {
            let mut hub = Allowance::new(limits::HUB_RATE, Span::seconds(1), limits::HUB_BURST);
            let (mut line, mut answered) = (Line::default(), 0);
            for seat in 0..20 {
                let id = Id::derived(&seat.to_string());
                let request = Request { op: String::new(), key: id, input: Vec::new(), wait: Span::ZERO, seat };
                let (until, was_sent, answer, outcome) = Default::default();
                line.questions
                    .insert(id, Question { spec: &SessionView::SPEC, request, until, was_sent, answer, outcome });
                line.queue.push_back(id);
            }
            for millis in 0..120_000 {
                let (now, instant) = (Timestamp(millis as i64), start + Duration::from_millis(millis));
                while let Some((id, word)) = line.next_word(now) {
                    // A hub counts the seal too.
                    assert!(hub.spend((), 1 + (bytes + 512) / limits::NOTE_UNIT, instant), "{bytes} at {millis}");
                    if matches!(word, Word::Knock) {
                        line.pass = Pass::Held { pass: id, since: now, turn: 0 };
                    } else {
                        line.pay(bytes, now);
                        line.queue.push_back(id);
                        answered += 1;
                    }
                }
            }
            assert!(answered >= 120 * 10, "{answered}");
        }
    }
}
