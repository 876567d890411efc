//! All that the interface knows, and which part of it a key is for.

use agentmoot_host::Home;
use agentmoot_protocol::ops::mail::Inbox;
use agentmoot_protocol::ops::sessions::{Kill, Session, SessionWatch};
use agentmoot_protocol::ops::status::Info;
use agentmoot_protocol::ops::tui::{Overview, Snapshot};
use agentmoot_protocol::render::{Page, Reader, Render};
use agentmoot_protocol::{Address, Error, Message, Place, Result, Span, Target, Timestamp};
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use super::approvals::{Review, Waiting};
use super::away::Away;
use super::daemon::Daemon;
use super::field::Field;
use super::fleet::Fleet;
use super::preview::Preview;
use super::search::Finder;
use super::spawn::Form;
use super::talk::Talk;

/// The oldest unread messages that are counted by conversation.
const UNREAD: std::num::NonZeroUsize = std::num::NonZeroUsize::new(500).unwrap();
/// How long an error outlasts the keys of someone who was typing when it came.
const ERROR_STAYS: Span = Span::seconds(2);

pub struct App {
    pub now: Timestamp,
    pub daemon: Daemon,
    /// `None` until the daemon has answered.
    pub snapshot: Option<Snapshot>,
    pub sessions: Vec<Session>,
    /// The machines whose sessions are missing from those.
    pub unreached: Vec<Address>,
    /// The person's own mail, oldest first.
    pub unread: Vec<Message>,
    pub tab: Tab,
    pub fleet: Fleet,
    pub preview: Preview,
    pub talk: Talk,
    pub waiting: Waiting,
    pub away: Away,
    pub finder: Finder,
    pub dialog: Option<Dialog>,
    pub notice: Option<Notice>,
    pub form: Form,
    /// False while the terminal says that another window is in front.
    pub has_focus: bool,
    pub errand: Option<Errand>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Agents,
    Messages,
    Approvals,
    Away,
    Search,
}

impl Tab {
    pub const ALL: [Self; 5] = [Self::Agents, Self::Messages, Self::Approvals, Self::Away, Self::Search];
}

pub enum Dialog {
    /// With the number of lines scrolled.
    Help(usize),
    Review(Box<Review>),
    Spawn,
    /// No letter answers it: the person has to move to the button, and press it.
    Confirm {
        deed: Deed,
        is_chosen: bool,
    },
}

pub enum Deed {
    Kill(Box<Session>),
    Quit,
}

pub struct Notice {
    pub text: String,
    pub is_error: bool,
    at: Timestamp,
}

/// What only the owner of the terminal can do.
pub enum Errand {
    Quit,
    Attach(Target),
    Suspend,
    Repaint,
}

impl App {
    pub fn new(home: Home, daemon: Daemon) -> Self {
        let now = Timestamp::now();
        let mut app = Self {
            now,
            daemon,
            snapshot: None,
            sessions: Vec::new(),
            unreached: Vec::new(),
            unread: Vec::new(),
            tab: Tab::Agents,
            fleet: Fleet::default(),
            preview: Preview::default(),
            talk: Talk::default(),
            waiting: Waiting::default(),
            away: Away::load(&home, now),
            finder: Finder::default(),
            dialog: None,
            notice: None,
            form: Form::default(),
            has_focus: true,
            errand: None,
        };
        app.welcome_back();
        app
    }

    /// To a daemon that may be a new one, with cursors of its own.
    pub fn connected(&mut self) {
        self.follow(SessionWatch::default(), |app, changes| {
            // To dismiss a dead session is not to kill one that has been resumed meanwhile.
            if let Some(Dialog::Confirm { deed: Deed::Kill(asked), is_chosen }) = &mut app.dialog
                && let Some(now) = changes.sessions.iter().find(|now| now.id == asked.id && now.status != asked.status)
            {
                (**asked, *is_chosen) = (now.clone(), false);
            }
            (app.sessions, app.unreached) = (changes.sessions, changes.unreached);
            app.arrange();
        });
        self.follow(Overview { after: None }, Self::take_snapshot);
        self.preview = Preview::default();
    }

    fn take_snapshot(&mut self, snapshot: Snapshot) {
        let mail = |snapshot: &Snapshot| (snapshot.unread, snapshot.received);
        if self.snapshot.as_ref().map(mail) != Some(mail(&snapshot)) {
            self.read(&Inbox { peek: true, limit: Some(UNREAD), wait: None }, |app, mail| {
                app.unread = mail.messages;
                app.arrange();
            });
        }
        self.snapshot = Some(snapshot);
        self.refresh_approvals();
        self.arrange();
    }

    /// Brings the lists up to date with what is known.
    pub fn arrange(&mut self) {
        self.arrange_fleet();
        self.arrange_threads();
        self.arrange_news();
        self.form.arrange();
    }

    /// Has the daemon send what the screen shows of the selection, and nothing else.
    pub fn follow_selection(&mut self, is_hidden: bool) {
        self.follow_session(!is_hidden && self.tab == Tab::Agents);
        self.follow_thread(!is_hidden && self.tab == Tab::Messages);
        self.aim_reply();
    }

    /// Whether a member of a mesh is another person, or an agent of one.
    pub fn is_foreign(&self, member: &Target) -> bool {
        let Place::Member(address) = &member.place else { return false };
        let person =
            Target { mesh: member.mesh.clone(), place: Place::Member(Address::person(address.user().clone())) };
        self.snapshot.iter().any(|snapshot| snapshot.people.contains(&person))
    }

    /// As short as it can be without passing for someone nearer.
    pub fn name_of(&self, target: &Target) -> String {
        match (&target.place, &target.mesh) {
            (Place::Member(address), None) => address.name().to_string(),
            (Place::Member(address), Some(_)) => match address.machine() {
                Some(machine) if !self.is_foreign(target) => format!("{machine}/{}", address.name()),
                _ => address.to_string(),
            },
            _ => target.to_string(),
        }
    }

    pub fn say(&mut self, text: impl Into<String>) {
        self.notice = Some(Notice { text: text.into(), is_error: false, at: self.now });
    }

    pub fn complain(&mut self, error: &Error) {
        self.warn(format!("{}. {}", error.message, error.hint));
    }

    fn warn(&mut self, text: String) {
        self.notice = Some(Notice { text, is_error: true, at: self.now });
    }

    /// Says what the command would have printed first.
    pub fn report(&mut self, outcome: Result<impl Render>) {
        let mut page = Page::new(Reader::Model, self.now);
        match outcome.map(|output| output.render(&mut page)) {
            Ok(()) => self.say(page.finish().lines().next().unwrap_or_default()),
            Err(error) => self.complain(&error),
        }
    }

    pub fn detached(&mut self, has_succeeded: bool, said: &str) {
        if !has_succeeded {
            self.warn(said.trim_start_matches("moot: ").trim().replace('\n', ". "));
        }
        self.note_presence();
    }

    pub fn show(&mut self, tab: Tab) {
        self.arrange_threads();
        (self.tab, self.talk.came_from) = (tab, None);
        match tab {
            Tab::Messages => _ = self.talk.threads.select(|thread| thread.unread > 0),
            Tab::Away => self.count_traffic(),
            _ => {}
        }
    }

    pub fn input(&mut self, event: Event) {
        match event {
            Event::Key(key) => self.press(key),
            Event::Paste(text) => match self.field().map(|field| field.paste(&text)) {
                Some(Ok(())) => self.arrange(),
                Some(Err(error)) => self.complain(&error),
                None => self.say("There is nowhere to paste here."),
            },
            Event::FocusGained | Event::FocusLost => self.has_focus = event == Event::FocusGained,
            Event::Resize(..) | Event::Mouse(_) => {}
        }
    }

    /// The one that takes what is typed.
    pub fn field(&mut self) -> Option<&mut Field> {
        match (&mut self.dialog, self.tab) {
            (Some(Dialog::Review(review)), _) => Some(&mut review.note),
            (Some(Dialog::Spawn), _) => Some(self.form.field()),
            (None, Tab::Agents) if self.fleet.is_filtering => Some(&mut self.fleet.filter),
            (None, Tab::Messages) => self.talk.draft(),
            (None, Tab::Search) if self.finder.is_typing => Some(&mut self.finder.query),
            _ => None,
        }
    }

    fn press(&mut self, key: KeyEvent) {
        let is_busy = self.dialog.is_some() || self.field().is_some();
        let now = self.now;
        self.notice.take_if(|notice| !(is_busy && notice.is_error) || now - notice.at >= ERROR_STAYS);
        self.note_presence();
        self.has_focus = true;
        match (key.code, key.modifiers) {
            (KeyCode::Char('l'), KeyModifiers::CONTROL) => self.errand = Some(Errand::Repaint),
            (KeyCode::Char('z'), KeyModifiers::CONTROL) => self.errand = Some(Errand::Suspend),
            (KeyCode::Char('c'), KeyModifiers::CONTROL) if is_busy => self.type_key(KeyCode::Esc.into()),
            (KeyCode::Char('c'), KeyModifiers::CONTROL) => self.quit(),
            _ if is_busy => self.type_key(key),
            (code, KeyModifiers::NONE | KeyModifiers::SHIFT) => self.command(code),
            _ => {}
        }
    }

    /// In a dialog or a field, no letter is a command.
    fn type_key(&mut self, key: KeyEvent) {
        match (self.dialog.take(), self.tab) {
            (Some(Dialog::Review(review)), _) => self.review_key(review, key),
            (Some(Dialog::Spawn), _) => self.spawn_key(key),
            (Some(Dialog::Help(top)), _) => {
                self.dialog = match key.code {
                    KeyCode::Down | KeyCode::Char('j') => Some(Dialog::Help(top + 1)),
                    KeyCode::Up | KeyCode::Char('k') => Some(Dialog::Help(top.saturating_sub(1))),
                    _ => None,
                }
            }
            (Some(Dialog::Confirm { deed, is_chosen }), _) => match (key.code, deed) {
                (KeyCode::Enter, Deed::Quit) if is_chosen => self.errand = Some(Errand::Quit),
                (KeyCode::Enter, Deed::Kill(session)) if is_chosen => {
                    self.act(&Kill { session: session.target() }, Self::report)
                }
                (KeyCode::Enter | KeyCode::Esc, _) => {}
                (code, deed) => self.dialog = Some(Dialog::Confirm { deed, is_chosen: code == KeyCode::Right }),
            },
            (None, Tab::Agents) => self.filter_key(key),
            (None, Tab::Messages) => self.compose_key(key),
            (None, _) => self.query_key(key),
        }
    }

    pub fn command(&mut self, code: KeyCode) {
        self.fleet.note_command(code);
        let beside = |steps| Tab::ALL[(self.tab as usize + steps) % Tab::ALL.len()];
        match (code, self.tab) {
            (KeyCode::Char('q'), _) => self.quit(),
            (KeyCode::Char('?'), _) => self.dialog = Some(Dialog::Help(0)),
            (KeyCode::Char('5'), _) if self.finder.found.items.is_empty() => self.start_search(),
            (KeyCode::Char(digit @ '1'..='5'), _) => self.show(Tab::ALL[digit as usize - '1' as usize]),
            (KeyCode::Tab | KeyCode::Right, _) => self.show(beside(1)),
            (KeyCode::BackTab | KeyCode::Left, _) => self.show(beside(Tab::ALL.len() - 1)),
            (KeyCode::Char('a'), _) => self.review_next(),
            (KeyCode::Char('n'), _) => self.open_spawn(),
            (KeyCode::Char('s'), _) if self.daemon.trouble.is_some() => {
                self.act(&Info {}, |app, outcome| outcome.err().iter().for_each(|error| app.complain(error)))
            }
            (_, Tab::Agents) => self.fleet_key(code),
            (KeyCode::Char('/'), _) => self.start_search(),
            (KeyCode::Esc, _) => self.go_back(),
            (_, Tab::Messages) => self.talk_key(code),
            (_, Tab::Approvals) => self.approvals_key(code),
            (_, Tab::Away) => self.away_key(code),
            (_, Tab::Search) => self.found_key(code),
        }
    }

    pub fn go_back(&mut self) {
        self.tab = self.talk.came_from.take().filter(|_| self.tab == Tab::Messages).unwrap_or(Tab::Agents);
    }

    fn quit(&mut self) {
        match self.talk.has_draft() || self.daemon.is_acting() {
            true => self.dialog = Some(Dialog::Confirm { deed: Deed::Quit, is_chosen: false }),
            false => self.errand = Some(Errand::Quit),
        }
    }
}
