//! What was sent, what its sender was told, and what each reader was given.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use agentmoot_protocol::ops::mail::Send;
use agentmoot_protocol::{Id, Priority, State};

use super::cast::{Cast, Readers, Route};
use crate::harness::PATIENCE;

/// Sends of one agent that wait for their answers at the same time.
const WINDOW: usize = 64;

pub struct Ledger<'a>(Mutex<Book<'a>>);

pub struct Book<'a> {
    cast: &'a Cast,
    random: fastrand::Rng,
    allowed: usize,
    /// By their numbers.
    pub letters: Vec<Letter<'a>>,
    pub agents: Vec<Account>,
    pub reports: Vec<Report>,
    /// Mail that nobody in the cast wrote.
    pub strays: Vec<String>,
}

pub struct Letter<'a> {
    pub sender: usize,
    pub route: &'a Route,
    pub priority: Priority,
    pub fate: Fate,
    pub was_retried: bool,
    pub had_by: Readers,
}

/// What a sender was told.
#[derive(Clone, Debug)]
pub enum Fate {
    Accepted {
        id: Id,
        is_queued: bool,
    },
    Refused(String),
    /// It had no answer, or an error which says that the message may have gone.
    Unknown,
}

#[derive(Default)]
pub struct Account {
    /// Counts the processes that have read for it.
    pub process: u32,
    /// The number of each message that it was given, and by which process.
    pub given: Vec<(usize, u32)>,
    unanswered: BTreeSet<usize>,
    to_retry: Vec<usize>,
}

/// What `trace` said of one reader, and what was known of that reader just after.
pub struct Report {
    pub number: usize,
    pub reader: usize,
    pub state: State,
    pub process: u32,
    pub had_it: bool,
}

impl Fate {
    pub fn of_error(error: String) -> Self {
        let is_unsure = error.contains("it is not known whether") || error.contains("see whether `moot trace");
        if is_unsure { Self::Unknown } else { Self::Refused(error) }
    }
}

/// Mostly short, and now and then of several pages.
fn text(number: usize) -> String {
    format!("{number} {}.", "x".repeat(if number.is_multiple_of(499) { 12_000 } else { number % 200 }))
}

/// Every other message has a key of its sender's, with which it is sent again if its fate is unknown.
fn has_key(number: usize) -> bool {
    number.is_multiple_of(2)
}

impl<'a> Ledger<'a> {
    pub fn new(cast: &'a Cast, seed: u64) -> Self {
        let (random, agents) = (fastrand::Rng::with_seed(seed), cast.0.iter().map(|_| Account::default()).collect());
        Self(Mutex::new(Book { cast, random, allowed: 0, letters: vec![], agents, reports: vec![], strays: vec![] }))
    }

    pub fn book(&self) -> MutexGuard<'_, Book<'a>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets the agents go on until they have sent so many in all.
    pub fn allow(&self, messages: usize) {
        self.book().allowed = messages;
    }

    /// Whether all that was accepted has come. It waits for as long as anything still does.
    pub fn await_deliveries(&self) -> bool {
        let (mut last, mut since) = (0, Instant::now());
        while since.elapsed() < PATIENCE {
            match self.book().outstanding() {
                0 => return true,
                now if now != last => (last, since) = (now, Instant::now()),
                _ => {}
            }
            thread::sleep(Duration::from_millis(200));
        }
        false
    }
}

impl Book<'_> {
    /// What an agent is to send now, each with its number.
    pub fn draw(&mut self, sender: usize) -> Vec<(usize, Send)> {
        let (routes, account) = (&self.cast.0[sender].routes, &mut self.agents[sender]);
        let mut numbers = std::mem::take(&mut account.to_retry);
        let room = if routes.is_empty() { 0 } else { WINDOW.saturating_sub(account.unanswered.len()) };
        // A few at a time, so that every agent gets its turn.
        for number in (self.letters.len()..self.allowed).take(room.min(WINDOW / 4)) {
            let route = self.random.choice(routes).unwrap();
            let priority = *self.random.choice(route.priorities).unwrap();
            let (fate, had_by) = (Fate::Unknown, Readers::default());
            self.letters.push(Letter { sender, route, priority, fate, was_retried: false, had_by });
            numbers.push(number);
        }
        account.unanswered.extend(&numbers);
        let send = |number: usize| {
            let Letter { route, priority, .. } = self.letters[number];
            let id = has_key(number).then(|| number.to_string());
            (number, Send { priority, id, ..Send::new(route.to.parse().unwrap(), text(number)) })
        };
        numbers.into_iter().map(send).collect()
    }

    pub fn answered(&mut self, number: usize, fate: Fate) {
        let letter = &mut self.letters[number];
        let account = &mut self.agents[letter.sender];
        account.unanswered.remove(&number);
        match fate {
            Fate::Unknown if has_key(number) && !letter.was_retried => {
                letter.was_retried = true;
                account.to_retry.push(number);
            }
            // A refusal of the second try says nothing of the first.
            Fate::Refused(_) if letter.was_retried => {}
            fate => letter.fate = fate,
        }
    }

    pub fn given(&mut self, reader: usize, body: &str) {
        let number = body.split(' ').next().and_then(|number| number.parse().ok());
        let Some(number) = number.filter(|number| *number < self.letters.len() && body == text(*number)) else {
            return self.strays.push(body.chars().take(300).collect());
        };
        let account = &mut self.agents[reader];
        account.given.push((number, account.process));
        self.letters[number].had_by = self.letters[number].had_by.with(reader);
    }

    /// An agent's MCP server has ended, and with it the calls that were under way.
    pub fn ended(&mut self, agent: usize) {
        self.agents[agent].process += 1;
        self.agents[agent].unanswered.clone().into_iter().for_each(|number| self.answered(number, Fate::Unknown));
    }

    /// The number and id of a message among the latest so many, if it was accepted.
    pub fn sample(&mut self, latest: usize) -> Option<(usize, Id)> {
        let number = self.letters.len().checked_sub(self.random.usize(1..=latest))?;
        if let Fate::Accepted { id, .. } = self.letters[number].fate { Some((number, id)) } else { None }
    }

    /// Sends that have no answer yet.
    pub fn unanswered(&self) -> impl Iterator<Item = usize> {
        self.agents.iter().flat_map(|agent| agent.unanswered.iter().chain(&agent.to_retry).copied())
    }

    fn outstanding(&self) -> usize {
        let accepted = self.letters.iter().filter(|letter| matches!(letter.fate, Fate::Accepted { .. }));
        let owed: usize = accepted.map(|letter| letter.route.readers.without(letter.had_by).count()).sum();
        owed + self.unanswered().count()
    }
}
