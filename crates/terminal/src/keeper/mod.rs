//! Keeps track of terminals, with as few queries as will do.
//!
//! A **pass** is one listing of all. There is one a second while any terminal prints or has someone
//! attached. A quiet terminal is armed instead, and the end of a process rings too.

#[cfg(test)]
mod tests;
mod typing;
mod views;

use std::collections::BTreeMap;

use agentmoot_host::Process;
use agentmoot_protocol::terminal::{Exit, Screen, SessionActivity};
use agentmoot_protocol::{Id, Name, Result, Span, Timestamp, limits};

use self::typing::Typing;
use self::views::View;
use crate::{Foreground, Multiplexer, Pane, Tmux, activity};

pub struct Keeper<M = Tmux> {
    pub(crate) multiplexer: M,
    terminals: BTreeMap<Id, Terminal>,
    views: BTreeMap<Id, View>,
    typing: Vec<Typing>,
    news: Vec<News>,
    now: Timestamp,
    last_pass: Option<Timestamp>,
    /// How long after the last pass the next is due.
    pause: Option<Span>,
    /// What is known of the terminals comes from a listing that worked.
    is_sure: bool,
}

#[derive(Default)]
struct Terminal {
    process: Option<Process>,
    pane: Option<Pane>,
    told: Option<Life>,
}

#[derive(Debug, PartialEq)]
pub enum News {
    /// A terminal that the keeper was not told of, with its label.
    Found(Id, Option<Process>, Vec<u8>),
    Changed(Id, Life),
    Shows(Id, Screen),
    /// The first pass is over, whether or not it worked.
    Surveyed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Life {
    Running {
        activity: SessionActivity,
        /// Its last output, once that is a while ago.
        quiet_since: Option<Timestamp>,
        foreground: Option<Foreground>,
    },
    /// With no status if the terminal itself is gone.
    Dead(Option<Exit>),
}

impl Life {
    pub const UNKNOWN: Self = Self::Running { activity: SessionActivity::Unknown, quiet_since: None, foreground: None };

    fn is(&self, wanted: SessionActivity) -> bool {
        matches!(self, Self::Running { activity, .. } if *activity == wanted)
    }
}

impl Terminal {
    fn is_dead(&self) -> bool {
        matches!(self.told, Some(Life::Dead(_)))
    }

    /// After a listing. `None` while tmux has yet to say how it ended.
    fn life(&self, is_alive: impl Fn(Process) -> bool, now: Timestamp) -> Option<Life> {
        match &self.pane {
            Some(Pane { exit: Some(exit), .. }) => Some(Life::Dead(Some(*exit))),
            Some(Pane { process: None, .. }) => None,
            Some(pane) => {
                let activity = activity::of(pane, now);
                let quiet_since = (activity != SessionActivity::Active).then_some(pane.output_at);
                Some(Life::Running { activity, quiet_since, foreground: pane.foreground.clone() })
            }
            // No listing alone can end a session.
            None if self.process.is_some_and(is_alive) => Some(Life::UNKNOWN),
            None => Some(Life::Dead(None)),
        }
    }

    /// How soon it needs another pass.
    fn pause(&self) -> Option<Span> {
        let told = self.told.as_ref();
        match &self.pane {
            _ if self.is_dead() => None,
            Some(Pane { process: None, .. }) => Some(limits::SOON),
            Some(pane) if pane.is_armed && !told.is_some_and(|life| life.is(SessionActivity::Active)) => {
                Some(limits::SLOW_PASS)
            }
            Some(_) => Some(limits::PASS),
            None => Some(limits::SLOW_PASS),
        }
    }

    fn needs_arming(&self) -> bool {
        let is_quiet = matches!(self.told, Some(Life::Running { quiet_since: Some(_), .. }));
        is_quiet && self.pane.as_ref().is_some_and(|pane| !pane.is_armed && pane.attached.is_none())
    }
}

impl<M: Multiplexer> Keeper<M> {
    /// `known` are the terminals on record, each with its process unless it is known to be dead.
    pub fn new(multiplexer: M, known: impl IntoIterator<Item = (Id, Option<Process>)>) -> Self {
        let terminals = known.into_iter().map(|(id, process)| {
            (id, Terminal { process, pane: None, told: process.is_none().then_some(Life::Dead(None)) })
        });
        Self {
            multiplexer,
            terminals: terminals.collect(),
            views: BTreeMap::new(),
            typing: Vec::new(),
            news: Vec::new(),
            now: Timestamp(0),
            last_pass: None,
            pause: None,
            is_sure: false,
        }
    }

    /// Does what is due, and returns when more will be.
    pub fn work(&mut self, now: Timestamp) -> Option<Timestamp> {
        let back = std::mem::replace(&mut self.now, now) - now;
        if back > Span::ZERO {
            let frames = self.views.values_mut().map(|view| &mut view.read_at);
            let timers = self.typing.iter_mut().flat_map(Typing::timers).chain(frames).chain(&mut self.last_pass);
            timers.for_each(|timer| *timer = *timer - back);
        }
        if self.last_pass.is_none() || self.next_pass().is_some_and(|at| at <= now) {
            let _ = self.pass();
        }
        [self.type_on(), self.show(), self.next_pass()].into_iter().flatten().min()
    }

    pub fn take_news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }

    /// The processes whose end should ring.
    pub fn running(&self) -> Vec<(Id, Process)> {
        self.terminals.iter().filter_map(|(id, terminal)| Some((*id, terminal.process?))).collect()
    }

    /// A terminal has printed, been attached to, or lost its process.
    pub fn rang(&mut self, id: Id) {
        self.views.entry(id).and_modify(|view| view.is_stale = true);
        let Some(terminal) = self.terminals.get(&id) else { return };
        let is_news = !terminal.told.as_ref().is_some_and(|life| life.is(SessionActivity::Active))
            || !terminal.process.is_some_and(|process| self.multiplexer.is_alive(process));
        if is_news {
            self.hasten();
        }
    }

    /// The last lines of a terminal's output.
    pub fn capture(&mut self, id: Id, lines: usize) -> Result<String> {
        let text = self.multiplexer.capture(id, lines.min(limits::CAPTURED_LINES))?;
        let mut last: Vec<_> = text.trim_end().lines().rev().take(lines).map(str::trim_end).collect();
        last.reverse();
        Ok(last.into_iter().flat_map(|line| [line, "\n"]).collect())
    }

    /// Hangs a terminal up and forgets it.
    pub fn close(&mut self, id: Id) -> Result<()> {
        self.multiplexer.close(id)?;
        self.terminals.remove(&id);
        self.views.remove(&id);
        Ok(())
    }

    /// Gives a terminal's process, and whether that is new.
    pub(crate) fn open(&mut self, id: Id, name: &Name, label: &[u8]) -> Result<(Process, bool)> {
        if self.terminals.contains_key(&id) {
            self.pass()?;
        }
        let pane = self.terminals.get(&id).and_then(|terminal| terminal.pane.as_ref());
        let (process, is_new) = match pane.and_then(|pane| pane.process) {
            Some(process) => (process, false),
            None => (self.multiplexer.open(id, name, label, pane.is_some())?, true),
        };
        self.terminals.insert(id, Terminal { process: Some(process), ..Terminal::default() });
        self.rang(id);
        Ok((process, is_new))
    }

    fn hasten(&mut self) {
        self.pause = Some(limits::SOON);
    }

    fn next_pass(&self) -> Option<Timestamp> {
        Some(self.last_pass? + self.pause?)
    }

    fn pass(&mut self) -> Result<()> {
        let arm = self.terminals.iter().filter(|(_, terminal)| terminal.needs_arming()).map(|(id, _)| *id);
        let listed = self.multiplexer.list(&arm.collect::<Vec<_>>()).and_then(|panes| self.take_in(panes));
        for (id, terminal) in self.terminals.iter_mut().filter(|(_, terminal)| !terminal.is_dead()) {
            let life = match listed {
                Ok(()) => terminal.life(|process| self.multiplexer.is_alive(process), self.now),
                Err(_) => Some(Life::UNKNOWN),
            };
            if let Some(life) = life.filter(|life| terminal.told.as_ref() != Some(life)) {
                self.news.push(News::Changed(*id, life.clone()));
                self.views.entry(*id).and_modify(|view| view.is_stale = true);
                terminal.told = Some(life);
                terminal.process.take_if(|_| matches!(terminal.told, Some(Life::Dead(_))));
            }
        }
        self.is_sure = listed.is_ok();
        self.pause =
            if self.is_sure { self.terminals.values().filter_map(Terminal::pause).min() } else { Some(limits::PASS) };
        if self.last_pass.replace(self.now).is_none() {
            self.news.push(News::Surveyed);
        }
        self.fit_all();
        listed
    }

    fn take_in(&mut self, panes: Vec<Pane>) -> Result<()> {
        for pane in &panes {
            // One that runs though its record says dead was resumed by a daemon that then crashed.
            if self.terminals.get(&pane.id).is_none_or(|known| known.is_dead() && pane.process.is_some()) {
                self.news.push(News::Found(pane.id, pane.process, self.multiplexer.label(pane.id)?));
                self.terminals.insert(pane.id, Terminal { process: pane.process, ..Terminal::default() });
            }
        }
        let mut panes: BTreeMap<_, _> = panes.into_iter().map(|pane| (pane.id, pane)).collect();
        self.terminals.iter_mut().for_each(|(id, terminal)| terminal.pane = panes.remove(id));
        Ok(())
    }
}
