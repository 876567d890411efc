//! The Search tab: words in earlier messages.

use std::num::NonZeroUsize;

use agentmoot_protocol::ops::history::Search;
use agentmoot_protocol::{Message, quote};
use crossterm::event::{KeyCode, KeyEvent};

use super::app::{App, Tab};
use super::field::Field;
use super::list::List;
use super::text;

const PAGE: Option<NonZeroUsize> = NonZeroUsize::new(100);
/// The bytes that are shown before the word that was found.
const LEAD_IN: usize = 24;

#[derive(Default)]
pub struct Finder {
    pub query: Field,
    pub is_typing: bool,
    /// What `found` answers, once it does.
    pub asked: Option<String>,
    pub found: List<Hit>,
    pub has_more: bool,
}

pub struct Hit {
    pub message: Message,
    pub excerpt: String,
}

impl Hit {
    fn new(message: Message, query: &str) -> Self {
        let word = query.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
        let at = message.text.to_ascii_lowercase().find(&word).unwrap_or(0);
        let start = quote::start(&message.text, at.saturating_sub(LEAD_IN)).len();
        Self {
            excerpt: format!("{}{}", if start > 0 { "…" } else { "" }, text::line(&message.text[start..])), message
        }
    }
}

impl App {
    pub fn start_search(&mut self) {
        (self.tab, self.finder.is_typing) = (Tab::Search, true);
    }

    pub fn query_key(&mut self, key: KeyEvent) {
        let finder = &mut self.finder;
        match key.code {
            KeyCode::Enter if !finder.query.text().trim().is_empty() => {
                let query = finder.query.text().to_owned();
                (finder.is_typing, finder.asked, finder.found) = (false, None, List::default());
                self.search(query);
            }
            KeyCode::Esc | KeyCode::Down => finder.is_typing = false,
            KeyCode::Tab | KeyCode::BackTab => {
                finder.is_typing = false;
                self.command(key.code);
            }
            _ => finder.query.press(key),
        }
    }

    /// Adds the next page.
    fn search(&mut self, query: String) {
        let before = self.finder.found.items.last().map(|hit| hit.message.id);
        let search = Search { query: query.clone(), channel: None, from: None, since: None, before, limit: PAGE };
        self.read(&search, move |app, found| {
            app.finder.found.items.extend(found.messages.into_iter().map(|message| Hit::new(message, &query)));
            (app.finder.asked, app.finder.has_more) = (Some(query), found.more);
        });
    }

    pub fn found_key(&mut self, code: KeyCode) {
        match (code, self.finder.found.selected()) {
            (KeyCode::Enter, Some(Hit { message, .. })) => {
                self.open_thread(self.topic_of(message), Some(message.clone()))
            }
            (KeyCode::Enter, None) => self.start_search(),
            (code, _) => {
                self.finder.found.press(code);
                let is_near_end = self.finder.has_more && self.finder.found.hidden().1 == 0;
                self.finder.asked.clone().filter(|_| is_near_end).into_iter().for_each(|query| self.search(query));
            }
        }
    }
}
