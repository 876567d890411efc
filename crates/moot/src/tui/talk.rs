//! The Messages tab: conversations, the open one, and the composer.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use agentmoot_protocol::ops::history::{History, Past, Tail, Tailed};
use agentmoot_protocol::ops::mail::{Send, Sent};
use agentmoot_protocol::{Id, Kind, LOCAL, Message, Name, Place, Span, Target, Targets, Timestamp};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::app::{App, Tab};
use super::field::Field;
use super::list::List;
use super::transcript::Transcript;

const PAGE: Option<NonZeroUsize> = NonZeroUsize::new(200);
/// A conversation that the cursor only passes over has not been read.
const DWELL: Span = Span::millis(600);

/// Whom a conversation is with. `None` stands for all that is said on this machine.
pub type Topic = Option<Target>;

#[derive(Default)]
pub struct Talk {
    pub threads: List<Thread>,
    pub open: Option<Open>,
    /// By whom they are for.
    drafts: BTreeMap<String, Draft>,
    pub is_writing: bool,
    /// Those that have had unread mail during this visit to the tab. They keep their place once it is read.
    raised: Vec<Topic>,
    /// Those that the person has written in, or had mail in.
    recent: Vec<Topic>,
    /// Where Esc leads.
    pub came_from: Option<Tab>,
    /// The message at which the next conversation opens.
    goal: Option<Message>,
}

pub struct Thread {
    pub topic: Topic,
    pub name: String,
    pub unread: usize,
}

pub struct Open {
    pub topic: Topic,
    pub transcript: Transcript,
    pub is_loaded: bool,
    /// Later messages are not being added.
    pub is_past: bool,
    /// The message that a search led to.
    pub found: Option<Id>,
    /// Those that were unread when they came into sight.
    pub fresh: Vec<Id>,
    since: Timestamp,
}

#[derive(Default)]
pub struct Draft {
    pub field: Field,
    pub reply_to: Option<Id>,
    is_aimed: bool,
}

impl Talk {
    pub fn recipient(&self) -> Option<&Target> {
        self.threads.selected()?.topic.as_ref()
    }

    pub fn current_draft(&self) -> Option<&Draft> {
        self.drafts.get(&self.recipient()?.to_string())
    }

    fn draft_for(&mut self, to: &Target) -> &mut Draft {
        self.drafts.entry(to.to_string()).or_default()
    }

    /// The field that is being written in.
    pub fn draft(&mut self) -> Option<&mut Field> {
        let to = self.recipient().filter(|_| self.is_writing)?.clone();
        Some(&mut self.draft_for(&to).field)
    }

    pub fn has_draft(&self) -> bool {
        self.drafts.values().any(|draft| !draft.field.text().trim().is_empty())
    }
}

pub fn member(mesh: &Option<Name>, address: &agentmoot_protocol::Address) -> Target {
    Target { mesh: mesh.clone(), place: Place::Member(address.clone()) }
}

fn add(topics: &mut Vec<Topic>, topic: &Topic) {
    if !topics.contains(topic) {
        topics.push(topic.clone());
    }
}

/// With its mesh, so that it cannot stand for a namesake in another.
fn exact(target: &Target) -> Target {
    Target { mesh: Some(target.mesh.clone().unwrap_or(LOCAL)), place: target.place.clone() }
}

fn room(topic: &Topic) -> Option<Target> {
    topic.as_ref().filter(|target| !matches!(target.place, Place::Member(_))).map(exact)
}

fn history(topic: &Topic, before: Option<Id>) -> History {
    let with = topic.as_ref().filter(|target| matches!(target.place, Place::Member(_))).map(exact);
    History { channel: room(topic), with, before, limit: PAGE, ..History::default() }
}

impl App {
    /// The conversations that a message belongs to: those with the person first, then channels and groups.
    pub fn threads_of(&self, message: &Message) -> Vec<Target> {
        let destinations = message.to.0.iter().map(|to| Target { mesh: message.mesh.clone(), place: to.place.clone() });
        let threads = destinations.filter_map(|to| match &to.place {
            Place::Channel(_) | Place::Group(_) => Some(to),
            Place::Everyone => None,
            Place::Member(_) if message.from_kind == Kind::Person => Some(to),
            Place::Member(address) => {
                (address.machine().is_none() && !self.is_foreign(&to)).then(|| member(&message.mesh, &message.from))
            }
        });
        let mut threads: Vec<_> = threads.collect();
        threads.sort_by_key(|thread| !matches!(thread.place, Place::Member(_)));
        threads
    }

    /// Where to read a message.
    pub fn topic_of(&self, message: &Message) -> Topic {
        self.threads_of(message).into_iter().next()
    }

    pub fn arrange_threads(&mut self) {
        let Some(snapshot) = &self.snapshot else { return };
        let unread: Vec<_> = self.unread.iter().map(|message| self.topic_of(message)).collect();
        let rooms = snapshot.rooms.iter().map(|room| room.address.clone());
        let agents = snapshot.peers.iter().map(|peer| member(&peer.mesh, &peer.address));
        let talk = &mut self.talk;
        talk.raised.retain(|_| self.tab == Tab::Messages);
        for topic in &unread {
            add(&mut talk.raised, topic);
            add(&mut talk.recent, topic);
        }
        // Nothing may take the place of the one that is being read, or written to.
        let kept = self.talk.recipient().into_iter().chain(self.talk.recent.iter().flatten()).cloned();
        let known = rooms.chain(snapshot.people.iter().cloned()).chain(agents).chain(kept);
        let known: BTreeMap<_, _> = known.map(|target| (target.to_string(), Some(target))).collect();
        let mut threads: Vec<_> = known.into_values().chain([None]).map(|topic| self.thread(topic, &unread)).collect();
        threads.sort_by_cached_key(|Thread { topic, name, .. }| {
            let Talk { raised, recent, .. } = &self.talk;
            (topic.is_some(), !raised.contains(topic), room(topic).is_none(), !recent.contains(topic), name.clone())
        });
        self.talk.threads.replace(threads, |old, new| old.topic == new.topic);
    }

    fn thread(&self, topic: Topic, unread: &[Topic]) -> Thread {
        let name = topic.as_ref().map_or("Everything".into(), |target| self.name_of(target));
        Thread { unread: unread.iter().filter(|its| **its == topic).count(), name, topic }
    }

    /// Goes to a conversation from another tab.
    pub fn open_thread(&mut self, topic: Topic, goal: Option<Message>) {
        if !self.talk.threads.select(|thread| thread.topic == topic) {
            let thread = self.thread(topic.clone(), &[]);
            self.talk.threads.items.push(thread);
            self.talk.threads.press(KeyCode::End);
        }
        (self.talk.goal, self.talk.came_from, self.tab) = (goal, Some(self.tab), Tab::Messages);
    }

    pub fn follow_thread(&mut self, is_shown: bool) {
        let wanted = self.talk.threads.selected().filter(|_| is_shown).map(|thread| thread.topic.clone());
        if wanted.as_ref() == self.talk.open.as_ref().map(|open| &open.topic) {
            return;
        }
        self.daemon.stop_reading::<Tail>();
        self.talk.open = None;
        let Some(topic) = wanted else { return };
        self.daemon.stop_reading::<History>();
        let (transcript, fresh, since) = (Transcript::default(), Vec::new(), self.now);
        let (tail, latest) = (Tail { channel: room(&topic), after: None }, history(&topic, None));
        self.talk.open = Some(Open { topic, transcript, is_loaded: false, is_past: false, found: None, fresh, since });
        let goal = self.talk.goal.take();
        // The cursor comes first, so that nothing falls between the history and what follows it.
        self.read(&tail.clone(), move |app, Tailed { cursor, .. }| {
            app.read(&latest, move |app, past| app.load(past, goal, Tail { after: Some(cursor.0), ..tail }));
        });
    }

    fn load(&mut self, past: Past, goal: Option<Message>, tail: Tail) {
        let is_due = |message: &&Message| self.is_due(message.id);
        let first_unread = past.messages.iter().find(is_due).map(|message| message.id);
        let Some(open) = &mut self.talk.open else { return };
        open.transcript.prepend(past.messages);
        (open.transcript.has_earlier, open.is_loaded, open.since) = (past.more, true, self.now);
        if let Some(goal) = goal {
            open.found = Some(goal.id);
            if !open.transcript.seek(|message| message.id == goal.id) {
                (open.transcript, open.is_past) = (Transcript::default(), true);
                open.transcript.prepend(vec![goal]);
                open.transcript.has_earlier = true;
                return self.load_earlier();
            }
        } else if let Some(first) = first_unread {
            open.transcript.seek(|message| message.id == first);
        }
        self.follow(tail, Self::take_messages);
    }

    fn take_messages(&mut self, Tailed { mut messages, .. }: Tailed) {
        let Some(open) = &self.talk.open else { return };
        messages.retain(|message| open.topic.as_ref().is_none_or(|topic| self.threads_of(message).contains(topic)));
        if let Some(open) = &mut self.talk.open
            && !open.transcript.append(messages)
        {
            open.is_past = true;
            self.daemon.stop_reading::<Tail>();
        }
    }

    fn load_earlier(&mut self) {
        let Some(open) = self.talk.open.as_ref().filter(|open| open.transcript.has_earlier) else { return };
        let before = open.transcript.messages().next().map(|first| first.id);
        self.read(&history(&open.topic, before), move |app, past| {
            let is_same = |open: &&mut Open| open.transcript.messages().next().map(|first| first.id) == before;
            if let Some(open) = app.talk.open.as_mut().filter(is_same) {
                open.transcript.prepend(past.messages);
                open.transcript.has_earlier = past.more;
            }
        });
    }

    /// Whether this is unread mail of the open conversation. What goes by among everything has one of its own.
    fn is_due(&self, id: Id) -> bool {
        let is_its = |mail: &Message| self.talk.recipient().is_some() || self.topic_of(mail).is_none();
        self.unread.iter().any(|mail| mail.id == id && is_its(mail))
    }

    /// Marks as read the person's mail that has been shown whole. Returns when to do so, if it is too soon.
    pub fn read_shown_mail(&mut self) -> Option<Timestamp> {
        let open = self.talk.open.as_ref()?;
        let is_new = |id: &Id| !open.fresh.contains(id) && self.is_due(*id);
        let shown: Vec<_> = open.transcript.shown_whole().filter(is_new).collect();
        if self.now - open.since < DWELL {
            return (!shown.is_empty()).then_some(open.since + DWELL);
        }
        shown.iter().for_each(|id| self.daemon.mark_read(*id));
        self.talk.open.as_mut()?.fresh.extend(shown);
        None
    }

    pub fn talk_key(&mut self, code: KeyCode) {
        match code {
            KeyCode::Enter | KeyCode::Char('m') => self.start_writing(),
            KeyCode::PageUp | KeyCode::Char('b') => self.scroll(|page| -page),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll(|page| page),
            KeyCode::End => self.scroll_to_end(),
            code => self.talk.threads.press(code),
        }
    }

    fn scroll(&mut self, rows: fn(isize) -> isize) {
        let Some(Open { transcript, .. }) = &mut self.talk.open else { return };
        transcript.scroll(rows(transcript.page()));
        if transcript.is_at_start() {
            self.load_earlier();
        }
    }

    fn scroll_to_end(&mut self) {
        self.talk.open.take_if(|open| open.is_past);
        self.talk.open.iter_mut().for_each(|open| _ = open.transcript.seek(|_| false));
    }

    pub fn start_writing(&mut self) {
        match self.talk.recipient().cloned() {
            to @ Some(_) => {
                add(&mut self.talk.recent, &to);
                self.talk.is_writing = true;
            }
            None => self.say("Choose a channel or an agent on the left, then press Enter to write."),
        }
    }

    /// An agent that waits takes only a reply, so a direct message answers the last word if that is the other's.
    /// What comes once the person has begun to write is not what they answer.
    pub fn aim_reply(&mut self) {
        let Some(Open { topic: Some(to), transcript, is_loaded: true, .. }) = &self.talk.open else { return };
        let last = transcript.messages().next_back().filter(|_| matches!(to.place, Place::Member(_)));
        let question = last.filter(|last| last.from_kind != Kind::Person && !last.no_reply).map(|last| last.id);
        let draft = self.talk.draft_for(&to.clone());
        if !draft.is_aimed || draft.field.text().is_empty() {
            (draft.reply_to, draft.is_aimed) = (question, true);
        }
    }

    pub fn compose_key(&mut self, key: KeyEvent) {
        let Some(to) = self.talk.recipient().cloned() else { return };
        let draft = self.talk.draft_for(&to);
        match (key.code, key.modifiers) {
            (KeyCode::Esc, _) => {
                self.talk.is_writing = false;
                if self.talk.came_from == Some(Tab::Agents) {
                    self.go_back();
                }
            }
            (KeyCode::Enter, KeyModifiers::NONE) if draft.field.text().trim().is_empty() => {}
            (KeyCode::Enter, KeyModifiers::NONE) => self.send(to),
            (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => draft.field.break_line(),
            (KeyCode::PageUp | KeyCode::PageDown, _) => self.talk_key(key.code),
            (KeyCode::Up, _) => self.scroll(|_| -1),
            (KeyCode::Down, _) => self.scroll(|_| 1),
            _ => draft.field.press(key),
        }
    }

    fn send(&mut self, to: Target) {
        let draft = self.talk.draft_for(&to);
        let (text, reply_to) = (draft.field.take(), draft.reply_to.take());
        self.scroll_to_end();
        self.act(&Send { reply_to, ..Send::new(Targets(vec![exact(&to)]), &text) }, move |app, sent| match sent {
            Ok(sent) => app.say(app.fate_of(&sent)),
            Err(error) => {
                let draft = app.talk.draft_for(&to);
                let since = draft.field.take();
                draft.field = Field::new(if since.is_empty() { text } else { text + "\n" + &since });
                draft.reply_to = reply_to;
                app.complain(&error);
            }
        });
    }

    fn fate_of(&self, sent: &Sent) -> String {
        let fates = sent.recipients.iter().map(|to| {
            let reason = to.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
            format!("{}: {}{reason}", self.name_of(&Target { mesh: sent.mesh.clone(), ..to.address.clone() }), to.state)
        });
        fates.collect::<Vec<_>>().join(", ")
    }
}
