//! A connection that has logged in, as the writer and its own task share it: what is still to be sent.
//!
//! Pages are never queued. Each mesh has a lane, which says how far the log is to be sent, and holds the
//! other frames, each with the entry that it must follow.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use agentmoot_crypto::PublicKey;
use agentmoot_protocol::{Code, Error, Name, limits, wire};
use agentmoot_team::MachineId;
use agentmoot_team::link::{Cursor, Down};
use bytes::Bytes;
use tokio::sync::{Notify, watch};

use crate::feed::Reading;

pub struct Link {
    pub key: PublicKey,
    /// When it logged in.
    pub since: Instant,
    /// The meshes that it follows.
    pub meshes: watch::Sender<BTreeSet<Name>>,
    /// There is something to send.
    pub stirred: Notify,
    /// It has been given its last frame.
    pub ended: Notify,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    pong: Option<Bytes>,
    /// Doors, in the order that they were asked for.
    answers: VecDeque<Bytes>,
    lanes: VecDeque<Lane>,
    bytes: usize,
    /// Until then anyone may be at the other end, so it gets far less memory.
    has_followed: bool,
    refusal: Option<Error>,
}

struct Lane {
    mesh: Name,
    pages: Option<(Arc<Reading>, Cursor)>,
    frames: VecDeque<Queued>,
}

struct Queued {
    after: Cursor,
    /// The machine whose presence it tells. A lane holds only the latest of each, which all lanes share,
    /// so it does not count as backlog.
    about: Option<MachineId>,
    frame: Bytes,
}

pub enum Step {
    Pong(Bytes),
    Frame(Bytes),
    /// The next page on the way to this cursor.
    Page(Arc<Reading>, Cursor),
    Close(Error),
}

pub fn encode(frame: &Down) -> Bytes {
    wire::encode(frame).into_boxed_slice().into()
}

fn cost(frame: &Bytes) -> usize {
    size_of::<Queued>() + frame.len()
}

impl Queued {
    fn cost(&self) -> usize {
        if self.about.is_some() { 0 } else { cost(&self.frame) }
    }
}

impl Queue {
    fn lane(&mut self, mesh: &Name) -> &mut Lane {
        let index = self.lanes.iter().position(|lane| lane.mesh == *mesh).unwrap_or_else(|| {
            self.lanes.push_back(Lane { mesh: mesh.clone(), pages: None, frames: VecDeque::new() });
            self.lanes.len() - 1
        });
        &mut self.lanes[index]
    }

    fn push(&mut self, mesh: &Name, queued: Queued) {
        self.bytes += queued.cost();
        self.lane(mesh).frames.push_back(queued);
    }

    fn release(&mut self, reading: &Arc<Reading>, through: Cursor) -> &mut Lane {
        self.has_followed = true;
        let lane = self.lane(&reading.feed.name);
        lane.pages = Some((reading.clone(), through));
        lane
    }
}

impl Link {
    pub fn new(key: PublicKey) -> Self {
        let (stirred, ended) = (Notify::new(), Notify::new());
        Self { key, since: Instant::now(), meshes: watch::Sender::default(), stirred, ended, queue: Mutex::default() }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().expect("a panic ends the hub")
    }

    fn change(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = self.queue();
        if queue.refusal.is_some() {
            return;
        }
        if queue.bytes <= if queue.has_followed { limits::LINK_BACKLOG } else { limits::GUEST_FRAME } {
            change(&mut queue);
        } else {
            let error = Code::Unavailable.error("this machine reads too slowly", "moot connects again.");
            *queue = Queue { refusal: Some(error), ..Queue::default() };
        }
        if queue.refusal.is_some() {
            self.ended.notify_one();
        }
        drop(queue);
        self.stirred.notify_one();
    }

    pub fn pong(&self, payload: Bytes) {
        self.change(|queue| queue.pong = Some(payload));
    }

    pub fn answer(&self, frame: &Down) {
        let frame = encode(frame);
        self.change(|queue| {
            queue.bytes += cost(&frame);
            queue.answers.push_back(frame);
        });
    }

    /// Drops whatever of a mesh is unsent, and sends this instead.
    pub fn restart(&self, mesh: &Name, frame: &Down) {
        self.change(|queue| {
            let lane = queue.lane(mesh);
            lane.pages = None;
            let dropped: usize = lane.frames.drain(..).map(|queued| queued.cost()).sum();
            queue.bytes -= dropped;
            queue.push(mesh, Queued { after: Cursor::default(), about: None, frame: encode(frame) });
        });
    }

    /// Sends the log up to here.
    pub fn release(&self, reading: &Arc<Reading>, through: Cursor) {
        self.change(|queue| _ = queue.release(reading, through));
    }

    /// Sends the log up to here, and then a frame.
    pub fn send(&self, reading: &Arc<Reading>, after: Cursor, frame: &Down) {
        self.change(|queue| {
            queue.release(reading, after);
            queue.push(&reading.feed.name, Queued { after, about: None, frame: encode(frame) });
        });
    }

    /// The same for news of other machines, which takes the place of any earlier news of `stale`.
    pub fn tell_of(
        &self,
        reading: &Arc<Reading>,
        after: Cursor,
        stale: Option<MachineId>,
        news: impl IntoIterator<Item = (MachineId, Bytes)>,
    ) {
        self.change(|queue| {
            let frames = &mut queue.release(reading, after).frames;
            frames.retain(|queued| queued.about.is_none() || queued.about != stale);
            frames.extend(news.into_iter().map(|(machine, frame)| Queued { after, about: Some(machine), frame }));
        });
    }

    /// Whether it has so much unsent that others may add no more: they must not get it cut off.
    pub fn is_congested(&self) -> bool {
        let queue = self.queue();
        queue.bytes > limits::LINK_BACKLOG / 2 || queue.refusal.is_some()
    }

    /// Ends the connection, once all that is due has been sent.
    pub fn finish(&self, error: Error) {
        self.change(|queue| queue.refusal = Some(error));
    }

    /// Ends the connection, and sends no more of any mesh.
    pub fn refuse(&self, error: Error) {
        self.finish(error);
        self.queue().lanes.clear();
    }

    /// What to send next. The meshes take turns.
    pub fn next(&self) -> Option<Step> {
        let queue = &mut *self.queue();
        if let Some(payload) = queue.pong.take() {
            return Some(Step::Pong(payload));
        }
        if let Some(frame) = queue.answers.pop_front() {
            queue.bytes -= cost(&frame);
            return Some(Step::Frame(frame));
        }
        while let Some(mut lane) = queue.lanes.pop_front() {
            let goal = |through: &Cursor| lane.frames.front().map_or(*through, |queued| queued.after);
            let step = match lane.pages.as_ref().map(|(reading, through)| (reading, goal(through))) {
                Some((reading, goal)) if reading.sent() < goal.seq => Step::Page(reading.clone(), goal),
                _ => {
                    let Some(queued) = lane.frames.pop_front() else { continue };
                    queue.bytes -= queued.cost();
                    Step::Frame(queued.frame)
                }
            };
            queue.lanes.push_back(lane);
            return Some(step);
        }
        queue.refusal.clone().map(Step::Close)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_that_has_followed_nothing_is_cut_off_after_few_unread_answers() {
        let link = Link::new(PublicKey([0; 32]));
        let door = Down::Door { root: None, enrolled: false, terms: Default::default() };
        (0..limits::GUEST_FRAME / size_of::<Queued>()).for_each(|_| link.answer(&door));
        assert!(matches!(link.next(), Some(Step::Close(error)) if error.code == Code::Unavailable));
    }
}
