//! `cost`: what mail has cost this machine's agents. It is summed in memory and saved by the minute.

use std::collections::{BTreeMap, HashMap};

use agentmoot_hub::{MemberId, Post, RoomId, Tx};
use agentmoot_protocol::ops::wakes::{Bill, Cost, Item, Spending};
use agentmoot_protocol::{Id, Place, Result, Span, Target, Timestamp, limits};

use crate::calls::Call;
use crate::chores::Chore;
use crate::state::State;

const BYTES_PER_TOKEN: usize = 4;
/// The frame around a message, in tokens.
const FRAME: usize = 40;
/// Items in each of a bill's lists.
const LISTED: usize = 20;

/// What has not been saved yet.
#[derive(Default)]
pub struct Costs {
    rows: Vec<Row>,
    places: HashMap<(MemberId, Option<RoomId>, Option<Id>), usize>,
    /// The last post and its row, which spares a post to many readers the look-up.
    last: Option<(Id, usize)>,
    /// A minute, and how many rows have been given to threads in it.
    threads: (Timestamp, usize),
}

/// `names` are those of a sender, a channel and a thread. The last two may be empty.
pub struct Row {
    minute: Timestamp,
    names: [String; 3],
    spending: Spending,
}

impl Costs {
    fn row(&mut self, post: &Post, now: Timestamp) -> &mut Row {
        let id = post.message.id;
        let place = self.last.filter(|(last, _)| *last == id).map_or_else(|| self.place(post, now), |(_, place)| place);
        self.last = Some((id, place));
        &mut self.rows[place]
    }

    fn place(&mut self, post: &Post, now: Timestamp) -> usize {
        let (message, minute) = (&post.message, minute_of(now));
        if self.threads.0 != minute {
            self.threads = (minute, 0);
        }
        let channel = post.rooms.iter().zip(&message.to.0).find(|(_, to)| !matches!(to.place, Place::Member(_)));
        let thread = (self.threads.1 < limits::COST_THREADS).then_some(post.thread.unwrap_or(message.id));
        *self.places.entry((post.sender, channel.map(|(room, _)| *room), thread)).or_insert_with(|| {
            self.threads.1 += 1;
            let channel = channel.map(|(_, to)| Target { mesh: message.mesh.clone(), ..to.clone() }.to_string());
            let names = [Some(message.route().0.to_string()), channel, thread.map(|id| id.to_string())];
            self.rows.push(Row { minute, names: names.map(Option::unwrap_or_default), spending: Spending::default() });
            self.rows.len() - 1
        })
    }

    pub fn take(&mut self) -> Vec<Row> {
        std::mem::replace(self, Self { threads: self.threads, ..Self::default() }).rows
    }
}

pub fn save(tx: &Tx, rows: &[Row]) -> Result<()> {
    for Row { minute, names: [sender, channel, thread], spending: Spending { wakes, messages, tokens } } in rows {
        let sql = "INSERT INTO costs (minute, sender, channel, thread, wakes, messages, tokens)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (minute, sender, channel, thread)
                   DO UPDATE SET wakes = wakes + ?5, messages = messages + ?6, tokens = tokens + ?7";
        tx.db.run(sql, &[minute, sender, channel, thread, wakes, messages, tokens])?;
    }
    tx.db.run("DELETE FROM costs WHERE id <= (SELECT max(id) FROM costs) - ?1", &[&limits::COST_ROWS]).map(drop)
}

impl State {
    /// Counts that a member was shown a post, as far as it is shown at once.
    pub fn charge_reading(&mut self, member: MemberId, post: &Post) {
        let mut bytes = post.message.text.len().min(limits::PUSHED_TEXT);
        if bytes > limits::MODEL_TEXT && self.agents.get(&member).is_some_and(|agent| agent.feed.is_none()) {
            bytes = limits::MODEL_TEXT;
        }
        self.charge(member, post, Spending { wakes: 0, messages: 1, tokens: FRAME + bytes.div_ceil(BYTES_PER_TOKEN) });
    }

    pub(super) fn charge(&mut self, member: MemberId, post: &Post, spending: Spending) {
        if member == self.person {
            return;
        }
        if self.guards.costs.rows.is_empty() {
            self.chores.plan(Chore::SaveMarks, self.now + limits::MARKS_DELAY);
        }
        self.guards.costs.row(post, self.now).spending += spending;
    }
}

pub fn cost(state: &mut State, _: &mut Call, op: &Cost) -> Result<Bill> {
    let db = &state.mesh.db;
    // Once old rows have been dropped, the bill must not claim to cover their time.
    let first: Option<(usize, Timestamp)> = db.one("SELECT id, minute FROM costs ORDER BY id LIMIT 1", &[])?;
    let kept_since = first.filter(|(id, _)| *id > 1).map(|(_, minute)| minute).unwrap_or_default();
    let since = minute_of(state.now - op.since.unwrap_or(Span::days(1))).max(kept_since);
    let sql = "SELECT sender, channel, thread, wakes, messages, tokens FROM costs WHERE minute >= ?1";
    let saved = db.all(sql, &[&since])?.into_iter();
    let saved = saved.map(|(sender, channel, thread, wakes, messages, tokens)| {
        ([sender, channel, thread], Spending { wakes, messages, tokens })
    });
    let unsaved = state.guards.costs.rows.iter().filter(|row| row.minute >= since);
    let (mut total, mut lists) = (Spending::default(), <[BTreeMap<String, Spending>; 3]>::default());
    for (names, spending) in saved.chain(unsaved.map(|row| (row.names.clone(), row.spending))) {
        total += spending;
        for (list, name) in lists.iter_mut().zip(names).filter(|(_, name)| !name.is_empty()) {
            *list.entry(name).or_default() += spending;
        }
    }
    let [senders, channels, threads] = lists.map(|list| {
        let mut items: Vec<_> = list.into_iter().map(|(name, spending)| Item { name, spending }).collect();
        items.sort_by_key(|item| std::cmp::Reverse((item.spending.wakes, item.spending.tokens)));
        items.truncate(LISTED);
        items
    });
    Ok(Bill { since, total, senders, channels, threads })
}

fn minute_of(time: Timestamp) -> Timestamp {
    Timestamp(time.0 - time.0.rem_euclid(60_000))
}
