//! The Approvals tab, and the review in which one is answered.
//!
//! A review holds its own copy of what it shows, so no change of the queue can put another under the answer.
//! No letter answers: the person moves to a button and presses it, and Approve is out of reach until every line
//! has been on the screen.

use agentmoot_protocol::ops::approvals::{Approvals, Approve, Deny, Pending, PendingKind, Queue, Verdict};
use agentmoot_protocol::{Address, Id};
use crossterm::event::{KeyCode, KeyEvent};

use super::app::{App, Dialog, Tab};
use super::daemon::Line;
use super::field::Field;
use super::fleet::gist;
use super::list::List;
use super::text;

#[derive(Default)]
pub struct Waiting {
    pub list: List<Pending>,
    pub unreached: Vec<Address>,
    pub more_on: Vec<Address>,
    /// The one that the daemon was last asked about.
    revision: Option<Id>,
}

pub struct Review {
    pub pending: Pending,
    pub note: Field,
    /// `None` leaves it for later.
    pub choice: Option<Verdict>,
    /// What is asked and, from `quoted` on, the asker's own words.
    pub lines: Vec<String>,
    pub quoted: usize,
    pub top: usize,
    /// The lines from the first on that have been on the screen.
    reached: usize,
    width: usize,
    height: usize,
}

impl Review {
    fn new(pending: Pending) -> Self {
        let (note, lines) = (Field::default(), Vec::new());
        Self { pending, note, choice: None, lines, quoted: 0, top: 0, reached: 0, width: 0, height: 0 }
    }

    /// Lays it out for this much room, all of which is then shown.
    pub fn fit(&mut self, width: usize, height: usize) {
        if std::mem::replace(&mut self.width, width) != width {
            let (was_whole, Pending { from, summary, text, .. }) = (self.is_shown_whole(), &self.pending);
            self.lines = text::wrap(&format!("{from} {summary}"), width);
            self.quoted = self.lines.len();
            self.lines.extend(text.iter().flat_map(|text| text::wrap(text, width)));
            (self.top, self.reached) = (0, if was_whole { self.lines.len() } else { 0 });
        }
        (self.height, self.top) = (height, self.top.min(self.lines.len().saturating_sub(height)));
        self.reached = self.reached.max((self.top + height).min(self.lines.len()));
    }

    pub fn is_shown_whole(&self) -> bool {
        !self.lines.is_empty() && self.reached == self.lines.len()
    }

    /// Its machine has kept back a text that is too long to pass on.
    pub fn is_withheld(&self) -> bool {
        self.pending.text.is_none() && self.pending.kind != PendingKind::Level
    }

    pub fn may_approve(&self) -> bool {
        self.is_shown_whole() && !self.is_withheld()
    }

    fn scroll(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows).min(self.reached);
    }
}

impl Waiting {
    pub fn has(&self, id: Id) -> bool {
        self.list.items.iter().any(|pending| pending.id == id)
    }
}

impl App {
    /// An answer can take seconds when a machine is silent, so a change waits for it and does not replace it.
    pub fn refresh_approvals(&mut self) {
        let revision = self.snapshot.as_ref().map(|snapshot| snapshot.approvals_revision);
        if self.daemon.is_reading::<Approvals>() || std::mem::replace(&mut self.waiting.revision, revision) == revision
        {
            return;
        }
        self.call(Line::Reads, &Approvals {}, |app, queue| {
            match queue {
                Ok(Queue { pending, unreached, more_on }) => {
                    app.waiting.list.replace(pending, |old, new| old.id == new.id);
                    (app.waiting.unreached, app.waiting.more_on) = (unreached, more_on);
                }
                Err(error) => app.complain(&error),
            }
            app.arrange();
            app.refresh_approvals();
        });
    }

    pub fn asker(&self, Pending { from, machine, .. }: &Pending) -> String {
        machine
            .as_ref()
            .map_or_else(|| from.name().to_string(), |machine| format!("{}/{}", machine.name(), from.name()))
    }

    pub fn approvals_key(&mut self, code: KeyCode) {
        match code {
            KeyCode::Enter => self.review_next(),
            code => self.waiting.list.press(code),
        }
    }

    /// The selected one, or the selected agent's, or else the oldest.
    pub fn review_next(&mut self) {
        let chosen = match self.tab {
            Tab::Approvals => self.waiting.list.selected(),
            Tab::Agents => self.fleet.rows.selected().and_then(|row| self.approval_of(row.agent.as_ref()?)),
            _ => None,
        };
        match chosen.or(self.waiting.list.items.first()) {
            Some(pending) => self.review(pending.clone()),
            None => self.say("Nothing waits for your approval."),
        }
    }

    pub fn review(&mut self, pending: Pending) {
        self.dialog = Some(Dialog::Review(Box::new(Review::new(pending))));
    }

    pub fn review_key(&mut self, mut review: Box<Review>, key: KeyEvent) {
        let page = review.height.saturating_sub(1).max(1) as isize;
        // Any other key than an arrow or Enter moves off the button again.
        match (key.code, review.choice.take()) {
            (KeyCode::Enter, Some(verdict)) if self.waiting.has(review.pending.id) => {
                return self.answer(review, verdict);
            }
            (KeyCode::Esc, _) => return,
            (KeyCode::Enter, _) if review.note.text().is_empty() => return,
            (KeyCode::Enter, _) => {
                self.say("Choose Deny with ← or Approve with →, then press Enter. Esc drops the note.")
            }
            (KeyCode::Left, None | Some(Verdict::Denied)) => review.choice = Some(Verdict::Denied),
            (KeyCode::Right, None | Some(Verdict::Approved)) => {
                review.choice = review.may_approve().then_some(Verdict::Approved)
            }
            (KeyCode::Left | KeyCode::Right, _) => {}
            (KeyCode::Up, _) => review.scroll(-1),
            (KeyCode::Down, _) => review.scroll(1),
            (KeyCode::PageUp, _) => review.scroll(-page),
            (KeyCode::PageDown, _) => review.scroll(page),
            _ => review.note.press(key),
        }
        self.dialog = Some(Dialog::Review(review));
    }

    fn answer(&mut self, review: Box<Review>, verdict: Verdict) {
        let (approval, note) =
            (review.pending.id, Some(review.note.text().trim().to_owned()).filter(|note| !note.is_empty()));
        let then = move |app: &mut App, decided: agentmoot_protocol::Result<_>| match decided {
            Ok(_) => {
                let said = format!("You {verdict} {}: {}", app.asker(&review.pending), gist(&review.pending));
                app.say(said);
                // The next `a` must not open it again, though the daemon's list is a moment behind.
                let others = app.waiting.list.items.iter().filter(|other| other.id != approval).cloned().collect();
                app.waiting.list.replace(others, |old, new| old.id == new.id);
                app.arrange();
            }
            Err(error) => {
                app.complain(&error);
                // With its note, unless the person has gone on to something else.
                if app.dialog.is_none() && app.field().is_none() {
                    app.dialog = Some(Dialog::Review(review));
                }
            }
        };
        match verdict {
            Verdict::Approved => self.act(&Approve { approval, note }, then),
            Verdict::Denied => self.act(&Deny { approval, note }, then),
        }
    }
}
