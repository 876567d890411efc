//! The Away tab: what has happened since the person last went some minutes without a key.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use agentmoot_host::{Home, file};
use agentmoot_protocol::ops::approvals::Pending;
use agentmoot_protocol::ops::history::History;
use agentmoot_protocol::render::count;
use agentmoot_protocol::{Kind, Message, Place, Span, Timestamp};
use crossterm::event::KeyCode;

use super::app::{App, Tab};
use super::fleet::{Mood, gist};
use super::list::List;
use super::talk::Topic;
use super::text;

const ABSENCE: Span = Span::seconds(300);
/// The latest messages that are counted.
const COUNTED: Option<NonZeroUsize> = NonZeroUsize::new(2_000);

pub struct Away {
    pub news: List<News>,
    /// When the person's last absence began.
    pub left: Timestamp,
    last_key: Timestamp,
    traffic: Vec<News>,
    file: PathBuf,
}

#[derive(Clone)]
pub struct News {
    pub at: Timestamp,
    pub who: String,
    pub what: String,
    pub needs_person: bool,
    lead: Lead,
}

#[derive(Clone)]
enum Lead {
    Approval(Pending),
    Thread(Topic, Option<Message>),
    Row,
}

impl Away {
    pub fn load(home: &Home, now: Timestamp) -> Self {
        let file = home.last_seen();
        let saved = file::read(&file).ok().flatten().and_then(|text| text.trim().parse().ok());
        let left = saved.map_or(now, |millis| Timestamp(millis).clamped().min(now));
        Self { news: List::default(), left, last_key: now, traffic: Vec::new(), file }
    }

    /// If this fails, the next start only tells of a longer absence.
    pub fn save(&self) {
        let _ = file::replace(&self.file, &format!("{}\n", self.last_key.0));
    }
}

impl App {
    pub fn note_presence(&mut self) {
        let last_key = std::mem::replace(&mut self.away.last_key, self.now);
        if self.now - last_key >= ABSENCE {
            self.away.left = last_key;
            self.welcome_back();
            self.count_traffic();
        }
    }

    /// Not every terminal says when another window is in front, and none says when the person has left.
    pub fn is_watched(&self) -> bool {
        self.has_focus && self.now - self.away.last_key < ABSENCE
    }

    pub fn welcome_back(&mut self) {
        let absence = self.now - self.away.left;
        if absence >= ABSENCE {
            self.say(format!("You were away for {}. Press 4 for what happened.", absence.rough()));
        }
    }

    pub fn count_traffic(&mut self) {
        self.arrange_news();
        if self.tab != Tab::Away {
            return;
        }
        self.read(
            &History { since: Some(self.now - self.away.left), limit: COUNTED, ..History::default() },
            |app, past| {
                let said = past.messages.iter().filter(|message| message.from_kind != Kind::Person);
                let is_for_person =
                    |message: &&Message| app.topic_of(message).is_some_and(|to| matches!(to.place, Place::Member(_)));
                let more = if past.more { "at least " } else { "" };
                let news = app.by_topic(said.filter(|message| !is_for_person(message))).map(|(topic, all)| {
                    let (first, last) = (all[0], all[all.len() - 1]);
                    let who = topic.as_ref().map_or("agents".into(), |room| app.name_of(room));
                    let what = format!(
                        "{more}{}; last, {}: {}",
                        count(all.len(), "message"),
                        last.from.name(),
                        text::line(&last.text)
                    );
                    News { at: last.at, who, what, needs_person: false, lead: Lead::Thread(topic, Some(first.clone())) }
                });
                app.away.traffic = news.collect();
                app.arrange_news();
            },
        );
    }

    fn by_topic<'a>(
        &self,
        messages: impl Iterator<Item = &'a Message>,
    ) -> impl Iterator<Item = (Topic, Vec<&'a Message>)> {
        let mut topics = BTreeMap::new();
        for message in messages {
            let topic = self.topic_of(message);
            topics.entry(topic.as_ref().map(ToString::to_string)).or_insert((topic, Vec::new())).1.push(message);
        }
        topics.into_values()
    }

    pub fn arrange_news(&mut self) {
        if self.tab != Tab::Away {
            return;
        }
        let approvals = self.waiting.list.items.iter().map(|pending| News {
            at: pending.at,
            who: self.asker(pending),
            what: format!("asks you: {}", gist(pending)),
            needs_person: true,
            lead: Lead::Approval(pending.clone()),
        });
        let mail = self.by_topic(self.unread.iter()).map(|(topic, all)| News {
            at: all[0].at,
            who: topic.as_ref().map_or("everyone".into(), |with| self.name_of(with)),
            what: format!("{} unread: {}", all.len(), text::line(&all[0].text)),
            needs_person: true,
            lead: Lead::Thread(topic, None),
        });
        let rows = self.all_rows().into_iter().filter_map(|row| {
            let what = if row.detail.is_empty() { row.state } else { format!("{}: {}", row.state, row.detail) };
            let news =
                News { at: row.since, who: row.name, what, needs_person: row.mood.needs_person(), lead: Lead::Row };
            (row.since >= self.away.left && row.mood != Mood::Working && !row.has_words).then_some(news)
        });
        let mut news: Vec<_> = approvals.chain(mail).chain(rows).chain(self.away.traffic.iter().cloned()).collect();
        news.sort_by_key(|news| (!news.needs_person, std::cmp::Reverse(news.at)));
        self.away.news.replace(news, |old, new| (&old.who, old.at) == (&new.who, new.at));
    }

    pub fn away_key(&mut self, code: KeyCode) {
        match (code, self.away.news.selected().cloned()) {
            (KeyCode::Enter, Some(News { lead, who, .. })) => match lead {
                Lead::Approval(pending) => self.review(pending),
                Lead::Thread(topic, first) => self.open_thread(topic, first),
                Lead::Row => self.select_row(|row| row.name == who),
            },
            (code, _) => self.away.news.press(code),
        }
    }
}
