//! The guards at the sending end. moot's own notices do not come this way.

use std::hash::{DefaultHasher, Hash, Hasher};

use agentmoot_hub::{Group, MemberId, Post, RoomId, log, posts};
use agentmoot_protocol::{Code, Error, Id, Kind, Message, Relay, Result, Seq, Span, limits};
use agentmoot_team::{Content, PeerId};

use super::Heard;
use super::rates::{Excess, Rates, Spent};
use crate::calls::{Call, Progress, Step};
use crate::mail::{Backlog, Way};
use crate::state::State;

/// A message that wants to pass.
pub struct Attempt<'a> {
    pub id: Id,
    pub sender: MemberId,
    pub way: &'a Way<'a>,
    pub text: &'a str,
    /// The post that it replies to.
    pub answers: Option<&'a Post>,
    /// Skips the duplicate guard, for a message that replaces another or that the person has approved.
    pub may_repeat: bool,
}

impl State {
    /// Refuses a message with [`Code::Limited`], or returns the chain that it must carry. It uses budget
    /// only if it is in the log or an outbox when the round ends.
    pub fn pass_guards(&self, group: &Group, attempt: Attempt) -> Result<Vec<Relay>> {
        let rooms = self.rooms_of(attempt.way);
        let chain = self.check_chain(&attempt, &rooms)?;
        self.pass_limits(group, &attempt, rooms).map(|()| chain)
    }

    /// The guards without the chain, which is settled once and for all when a message is written.
    pub fn pass_limits(&self, group: &Group, attempt: &Attempt, rooms: Vec<RoomId>) -> Result<()> {
        let rules = &self.settings.guard;
        self.check_backlogs(group, attempt, &rooms)?;
        if Rates::memory(rules) > Span::ZERO {
            let digest = digest(attempt.text, attempt.answers.map(|post| post.message.id));
            let spent = Spent { id: attempt.id, at: self.now, sender: attempt.sender, rooms, digest };
            let mut rates = self.guards.rates.borrow_mut();
            rates.check(rules, &spent, attempt.may_repeat).map_err(|excess| self.word(excess, attempt.way))?;
            rates.spend(spent);
        }
        Ok(())
    }

    fn check_chain(&self, attempt: &Attempt, rooms: &[RoomId]) -> Result<Vec<Relay>> {
        let rules = &self.settings.guard;
        if attempt.sender == self.person || !rules.chain.is_on() {
            return Ok(Vec::new());
        }
        let me = Relay::of(self.keyed_id(attempt.sender, ""));
        let heard = self.agent(attempt.sender)?.heard.as_ref().filter(|heard| heard.is_fresh(rules, self.now));
        let answered = attempt.answers.map(|post| Heard::of(post, self.now));
        let to_agents: Vec<_> = rooms.iter().copied().filter(|room| !self.is_a_persons(*room)).collect();
        let mut longest = vec![me];
        for source in heard.into_iter().chain(&answered) {
            let chain = source.extend(rules, me, &to_agents).ok_or_else(|| {
                Code::Limited.error(
                    format!(
                        "this has been relayed by {} agents already, which is the limit (guard.chain)",
                        rules.chain
                    ),
                    "Do the work yourself, answer the agent that wrote to you, or tell your person.",
                )
            })?;
            longest = std::cmp::max_by_key(longest, chain, Vec::len);
        }
        Ok(longest)
    }

    fn is_a_persons(&self, room: RoomId) -> bool {
        let is_theirs = |(team, peer): (&crate::teams::Team, Seq)| {
            team.roster.owner_of(PeerId(peer)).is_some_and(|user| user.id.person() == PeerId(peer))
        };
        room == self.person.room() || self.teams.unpack(room.0).is_some_and(is_theirs)
    }

    /// The person can always reach an agent, however much others have left it.
    fn check_backlogs(&self, group: &Group, attempt: &Attempt, rooms: &[RoomId]) -> Result<()> {
        let rules = &self.settings.guard;
        if attempt.sender == self.person || !(rules.backlog.is_on() || rules.backlog_mib.is_on()) {
            return Ok(());
        }
        for (index, room) in rooms.iter().enumerate() {
            let Some(agent) = self.agents.get(&MemberId(room.0)) else { continue };
            let uncommitted =
                group.entries().iter().filter_map(|entry| entry.post()).filter(|post| post.rooms.contains(room));
            let texts = uncommitted.map(|post| post.message.text.as_str()).chain([attempt.text]);
            let is_over = |waiting: Backlog| {
                let Backlog { messages, bytes } = texts.clone().fold(waiting, Backlog::with);
                rules.backlog.excess(messages) + rules.backlog_mib.excess(bytes.div_ceil(limits::MIB)) > 0
            };
            if agent.mailbox.is_backlog(&self.mesh, is_over)? {
                let (to, count, size) = (destination(attempt.way, index), rules.backlog, rules.backlog_mib);
                return Err(Code::Limited.error(
                    format!("too much unread mail waits for {to} (guard.backlog {count}, guard.backlog_mib {size})"),
                    "Send no more until it has read some; `peers` shows its status. Tell your person if this cannot wait.",
                ));
            }
        }
        Ok(())
    }

    fn word(&self, excess: Excess, way: &Way) -> Error {
        let rules = &self.settings.guard;
        let (problem, wait) = match excess {
            Excess::Duplicate { room, of } => {
                return Code::Limited.error(
                    format!("you have just sent this same text to {}, as {of}", destination(way, room)),
                    format!("Do not send it again: `trace {of}` shows how far it has come."),
                );
            }
            Excess::Pair { room, wait } => {
                let (to, rate) = (destination(way, room), rules.pair_rate);
                (format!("you have sent {to} {rate} messages in a minute (guard.pair_rate)"), wait)
            }
            Excess::Sender { wait } => {
                (format!("you have sent {} messages in a minute (guard.sender_rate)", rules.sender_rate), wait)
            }
            Excess::Machine { wait } => (
                format!("this machine has sent {} messages in a minute (guard.machine_rate)", rules.machine_rate),
                wait,
            ),
        };
        let wait = Span::seconds(std::time::Duration::from(wait).as_secs_f64().ceil() as i64);
        let hint = format!(
            "Put the rest in one message, and send it in {wait}. For a pipeline, the person can run \
             `moot config set guard.preset bulk`."
        );
        Code::Limited.error(problem, hint)
    }

    /// Notes that an agent was shown a post, which is then what it acts on.
    pub fn note_chain(&mut self, member: MemberId, post: &Post) {
        let (rules, now) = (&self.settings.guard, self.now);
        if rules.chain.is_on()
            && post.message.from_kind != Kind::Notice
            && let Some(agent) = self.agents.get_mut(&member)
            && (post.message.from_kind == Kind::Person
                || agent.heard.as_ref().is_none_or(|heard| heard.yields_to(post, rules, now)))
        {
            agent.heard = Some(Heard::of(post, now));
        }
    }

    /// Ends a round: what passed the guards in it and was then not accepted uses no budget.
    pub fn settle_rates(&self) {
        let is_accepted =
            |id| self.flight(id).is_some() || posts::find(&self.mesh, id).is_ok_and(|post| post.is_some());
        self.guards.rates.borrow_mut().settle(is_accepted);
    }

    /// A message that waited for a hub will never go.
    pub fn refund(&mut self, id: Id) {
        self.guards.rates.get_mut().give_back(id);
    }

    /// Counts what was sent just before this daemon started.
    pub fn recall_rates(&mut self) -> Result<()> {
        let since = self.now - Rates::memory(&self.settings.guard);
        let mut recent = Vec::new();
        for entry in log::before(&self.mesh, Seq::END).take(limits::GUARDED) {
            let entry = entry?;
            if entry.at <= since {
                break;
            }
            recent.extend(entry.post().filter(|post| self.agents.contains_key(&post.sender)).map(|post| {
                let Message { id, at, ref text, reply_to, .. } = post.message;
                Spent { id, at, sender: post.sender, rooms: post.rooms.clone(), digest: digest(text, reply_to) }
            }));
        }
        for (team, letter) in self.teams.all.values().flat_map(|team| team.outbox.letters().map(move |one| (team, one)))
        {
            if let Content::Mail(mail) = &letter.content
                && mail.at > since
            {
                let rooms = letter.to.iter().map(|place| self.room_of(team, *place)).collect();
                let digest = digest(&mail.text, mail.reply_to);
                recent.push(Spent { id: letter.id, at: mail.at, sender: letter.sender, rooms, digest });
            }
        }
        recent.sort_by_key(|spent| spent.at);
        self.guards.rates.replace(Rates::after(recent));
        Ok(())
    }
}

/// Answers a call with a guard's refusal, which takes longer the more often its caller has been refused.
pub fn slow_down(state: &State, call: &mut Call, refusal: Error) -> Step {
    let delay = state.guards.rates.borrow_mut().refuse(&state.settings.guard, call.caller.member, state.now);
    call.until = state.now + delay;
    Box::new(move |state, call| if state.now < call.until { Ok(Progress::Wait) } else { Err(refusal.clone()) })
}

/// The same words in answer to another question are another message.
fn digest(text: &str, reply_to: Option<Id>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (text, reply_to).hash(&mut hasher);
    hasher.finish()
}

fn destination(way: &Way, index: usize) -> String {
    match way {
        Way::Local(_, to) => to.0[index].to_string(),
        Way::Team(team, places) => team.roster.place(places[index]).map(|place| place.to_string()).unwrap_or_default(),
    }
}
