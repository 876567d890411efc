//! Who views which session, and with how much room.

use std::collections::BTreeMap;

use agentmoot_protocol::ops::sessions::Frame;
use agentmoot_protocol::terminal::{Screen, Size};
use agentmoot_protocol::{Id, Timestamp, limits};

use crate::chores::Chore;
use crate::socket::FrontId;
use crate::state::State;

#[derive(Default)]
pub struct Viewers {
    all: BTreeMap<FrontId, Viewer>,
    /// What the keeper has been asked to show.
    viewed: BTreeMap<Id, Viewed>,
}

struct Viewer {
    session: Id,
    viewport: Option<Size>,
    /// Since when it has had no call open.
    paused: Option<Timestamp>,
}

#[derive(Default)]
struct Viewed {
    viewport: Option<Size>,
    /// The latest, with its cursor. A slow viewer misses those between.
    screen: Option<(Screen, i64)>,
}

impl State {
    /// In place of whatever `front` viewed before.
    pub(super) fn view_session(&mut self, front: FrontId, session: Id, viewport: Option<Size>) {
        self.sessions.viewers.all.insert(front, Viewer { session, viewport, paused: None });
    }

    /// The screen of a session that is viewed, unless that is the one at `after`.
    pub fn frame_after(&self, id: Id, after: Option<i64>) -> Option<Frame> {
        let (screen, cursor) = self.sessions.viewers.viewed.get(&id)?.screen.as_ref()?;
        (Some(*cursor) != after).then(|| Frame { id, screen: screen.clone(), cursor: *cursor })
    }

    pub(super) fn show_screen(&mut self, id: Id, screen: Screen) {
        let cursor = self.sessions.next_cursor();
        self.sessions.viewers.viewed.entry(id).and_modify(|viewed| viewed.screen = Some((screen, cursor)));
        self.resume(id);
    }

    /// At the end of a round: drops the viewers that have left, and tells the keeper what is different.
    pub fn settle_viewers(&mut self) {
        let Viewers { all, viewed } = &mut self.sessions.viewers;
        all.retain(|front, viewer| {
            let asks =
                self.awaiting.get(&viewer.session).into_iter().flatten().any(|(_, parked)| parked.call.front == *front);
            viewer.paused = (!asks && !self.far.is_fetching(*front)).then(|| viewer.paused.unwrap_or(self.now));
            let leaves = viewer.paused.map(|since| since + limits::VIEWER_PAUSE);
            leaves.filter(|at| *at > self.now).inspect(|at| self.chores.plan(Chore::Viewers, *at));
            (self.fronts.contains_key(front) || front.visit().is_some())
                && self.sessions.all.contains_key(&viewer.session)
                && leaves.is_none_or(|at| at > self.now)
        });
        let mut wanted = BTreeMap::<Id, Option<Size>>::new();
        for viewer in all.values() {
            let least = wanted.entry(viewer.session).or_default();
            *least = least.iter().copied().chain(viewer.viewport).reduce(Size::within);
        }
        let left: Vec<_> = viewed.extract_if(.., |id, _| !wanted.contains_key(id)).map(|(id, _)| id).collect();
        wanted.retain(|id, viewport| viewed.get(id).is_none_or(|viewed| viewed.viewport != *viewport));
        wanted.iter().for_each(|(id, viewport)| viewed.entry(*id).or_default().viewport = *viewport);
        if (!left.is_empty() || !wanted.is_empty())
            && let Ok((desk, _)) = self.desk()
        {
            desk.run(move |keeper| {
                left.into_iter().for_each(|id| keeper.stop_viewing(id));
                wanted.into_iter().for_each(|(id, viewport)| keeper.view(id, viewport));
            });
        }
    }
}
