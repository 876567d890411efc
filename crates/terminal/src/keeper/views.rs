//! The screens that someone is looking at. However fast a program prints, one is read once a frame.

use agentmoot_protocol::terminal::{Screen, Size};
use agentmoot_protocol::{Code, Id, Result, Span, Timestamp, limits};

use super::{Keeper, News};
use crate::{Multiplexer, viewport};

pub(super) struct View {
    viewport: Option<Size>,
    told: Option<Screen>,
    pub read_at: Timestamp,
    pub is_stale: bool,
}

impl<M: Multiplexer> Keeper<M> {
    /// Tells of a terminal's screen whenever it changes, and keeps it within `viewport`.
    pub fn view(&mut self, id: Id, viewport: Option<Size>) {
        let blank = View { viewport, told: None, read_at: Timestamp(0), is_stale: true };
        self.views.entry(id).or_insert(blank).viewport = viewport;
        // One that has only just started is in no listing yet.
        if self.terminals.get(&id).is_some_and(|terminal| terminal.told.is_none()) {
            let _ = self.pass();
        }
        self.fit(id);
    }

    pub fn stop_viewing(&mut self, id: Id) {
        self.views.remove(&id);
        self.fit(id);
    }

    /// What a terminal shows now.
    pub fn screen(&mut self, id: Id) -> Result<Screen> {
        self.multiplexer.screen(id)
    }

    pub(super) fn fit_all(&mut self) {
        Vec::from_iter(self.terminals.keys().copied()).into_iter().for_each(|id| self.fit(id));
    }

    /// If it fails, the next pass tries again.
    fn fit(&mut self, id: Id) {
        let viewport = self.views.get(&id).and_then(|view| view.viewport);
        if let Some(pane) = self.terminals.get_mut(&id).and_then(|terminal| terminal.pane.as_mut())
            && self.is_sure
            && let Some(size) = viewport::change(viewport, pane)
            && self.multiplexer.hold(id, size).is_ok()
        {
            (pane.is_held, pane.size) = (size.is_some(), size.unwrap_or(Size::USUAL));
            self.views.entry(id).and_modify(|view| view.is_stale = true);
        }
    }

    /// Reads the screens that are due, and returns when the next is.
    pub(super) fn show(&mut self) -> Option<Timestamp> {
        let mut next = Vec::new();
        for (id, view) in &mut self.views {
            // One that someone is attached to does not ring.
            let is_deaf = self.terminals.get(id).and_then(|terminal| terminal.pane.as_ref()?.attached).is_some();
            if view.due(is_deaf).is_some_and(|at| at <= self.now) {
                let screen = match self.multiplexer.screen(*id) {
                    Err(error) if error.code == Code::NotFound => Ok(view.told.clone().unwrap_or_else(Screen::blank)),
                    screen => screen,
                };
                view.is_stale = screen.is_err();
                view.read_at = self.now + if view.is_stale { limits::PASS } else { Span::ZERO };
                if let Some(screen) = screen.ok().filter(|screen| view.told.as_ref() != Some(screen)) {
                    self.news.push(News::Shows(*id, screen.clone()));
                    view.told = Some(screen);
                }
            }
            next.extend(view.due(is_deaf));
        }
        next.into_iter().min()
    }
}

impl View {
    fn due(&self, is_deaf: bool) -> Option<Timestamp> {
        let pause = if self.is_stale { Some(limits::FRAME) } else { is_deaf.then_some(limits::SOON) };
        pause.map(|pause| self.read_at + pause)
    }
}
