//! Holds a run's ledger to the promises in docs/messages.md.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use agentmoot_protocol::State;

use super::cast::{Cast, Front};
use super::ledger::{Book, Fate, Letter, Report};

#[derive(Debug, Default)]
pub struct Tally {
    pub accepted: usize,
    /// Of those, the ones that were answered `queued`.
    pub queued: usize,
    /// By the start of the error.
    refused: BTreeMap<String, usize>,
    /// Cut off with their fate unknown, and then sent again with their key.
    retried: usize,
    /// Cut off, and left at that.
    unknown: usize,
    deliveries: usize,
    given_again_to_a_later_process: usize,
    pub traced: usize,
}

/// For each promise that was broken: how often, and the first few cases.
#[derive(Default)]
pub struct Broken(BTreeMap<&'static str, (usize, Vec<String>)>);

impl Broken {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, promise: &'static str, case: impl FnOnce() -> String) {
        let (count, cases) = self.0.entry(promise).or_default();
        *count += 1;
        cases.extend((*count <= 5).then(case));
    }
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(what, (count, cases))| write!(f, "\n{count} {what}:\n  {}", cases.join("\n  ")))
    }
}

struct Checker<'a> {
    cast: &'a Cast,
    book: &'a Book<'a>,
    tally: Tally,
    broken: Broken,
}

pub fn check(cast: &Cast, book: &Book) -> (Tally, Broken) {
    let mut checker = Checker { cast, book, tally: Tally::default(), broken: Broken::default() };
    book.letters.iter().enumerate().for_each(|(number, letter)| checker.letter(number, letter));
    (0..cast.0.len()).for_each(|reader| checker.reader(reader));
    book.unanswered().for_each(|number| checker.breach("never answered", number, book.letters[number].sender));
    book.strays.iter().for_each(|text| checker.broken.add("that nobody sent", || text.clone()));
    (checker.tally, checker.broken)
}

impl Checker<'_> {
    fn breach(&mut self, promise: &'static str, number: usize, agent: usize) {
        let Letter { sender, route, priority, fate, .. } = &self.book.letters[number];
        let [sender, agent] = [*sender, agent].map(|place| &self.cast.0[place].name);
        self.broken
            .add(promise, || format!("at {agent}: {number} from {sender} to {}, {priority}, {fate:?}", route.to));
    }

    fn letter(&mut self, number: usize, letter: &Letter) {
        let (readers, had_by) = (letter.route.readers, letter.had_by);
        had_by.without(readers).for_each(|reader| self.breach("misdelivered", number, reader));
        self.tally.retried += usize::from(letter.was_retried);
        match &letter.fate {
            Fate::Accepted { is_queued, .. } => {
                self.tally.accepted += 1;
                self.tally.queued += usize::from(*is_queued);
                readers.without(had_by).for_each(|reader| self.breach("lost", number, reader));
            }
            Fate::Refused(error) => {
                *self.tally.refused.entry(error.chars().take(60).collect()).or_default() += 1;
                let readers = had_by.without(Default::default());
                readers.for_each(|reader| self.breach("refused and yet delivered", number, reader));
            }
            Fate::Unknown => self.tally.unknown += 1,
        }
    }

    fn reader(&mut self, reader: usize) {
        let book = self.book;
        // The first and the last process that was given each message, and the newest message of each stream.
        let (mut processes, mut newest) = (HashMap::<usize, (u32, u32)>::new(), HashMap::new());
        for &(number, process) in &book.agents[reader].given {
            self.tally.deliveries += 1;
            if let Some((_, last)) = processes.get_mut(&number) {
                match std::mem::replace(last, process) == process {
                    true => self.breach("given twice to one process", number, reader),
                    false => self.tally.given_again_to_a_later_process += 1,
                }
                continue;
            }
            processes.insert(number, (process, process));
            // Only a message that was accepted at its first try has a place in its sender's order.
            if let Letter { sender, route, priority, fate: Fate::Accepted { .. }, was_retried: false, .. } =
                book.letters[number]
            {
                let newest = newest.entry((sender, route.is_local, priority as u8)).or_insert(number);
                if std::mem::replace(newest, number) > number {
                    self.breach("out of order", number, reader);
                }
            }
        }
        for report in book.reports.iter().filter(|report| report.reader == reader) {
            self.tally.traced += 1;
            if let Some(lie) = lie_in(report, self.cast.0[reader].front, processes.get(&report.number).copied()) {
                self.breach(lie, report.number, reader);
            }
        }
    }
}

/// What a server wrote out may still have been in its pipe at the time, so it is judged by processes.
fn lie_in(report: &Report, front: Front, processes: Option<(u32, u32)>) -> Option<&'static str> {
    let was_out = match front {
        Front::Program => report.had_it,
        _ => processes.is_some_and(|(first, _)| first <= report.process),
    };
    match report.state {
        State::Queued | State::Stored | State::Arrived => None,
        State::Pushed => (front.fetches() || !was_out).then_some("traced as pushed when they were not"),
        State::Read => (!front.fetches() || !was_out).then_some("traced as read when they were not"),
        _ => Some("traced to a state that nothing led to"),
    }
}
