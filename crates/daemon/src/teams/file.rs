//! The receiving end of the door: a letter is verified, opened, and filed in the local log.

use std::borrow::Cow;

use agentmoot_crypto::Signed;
use agentmoot_hub::{MemberId, Origin, Post, Tx, posts};
use agentmoot_protocol::{Code, Id, Kind, Level, Message, Priority, Result, Seq, Targets, Timestamp, limits, wire};
use agentmoot_team::{Content, Letter, Mail, News, PeerId, PlaceId, Record, Sender, UserId};

use super::Team;
use super::outbox::Flight;
use super::replays::{remnant, was_pruned};
use crate::link::Item;
use crate::mail::{notice, store, tell};
use crate::state::State;

/// A letter whose signature, and whose right to be sent, have been checked.
struct Envelope<'a> {
    seq: Seq,
    at: Timestamp,
    id: Id,
    sender: Sender<'a>,
    to: Vec<PlaceId>,
}

impl State {
    /// Returns the letter's id if it is this machine's own, which has thereby landed.
    pub(super) fn file_letter(&self, tx: &mut Tx, team: &Team, item: Item) -> Result<Option<Id>> {
        let Item { seq, at, digest, record } = item;
        let Some(Record::Letter(signed)) = record else {
            let malformed = Code::InvalidInput.error("it is malformed", "Upgrade moot.");
            return self.alarm(tx, team, seq, "a record", &malformed).map(|()| None);
        };
        let (envelope, content) = match open(team, seq, at, digest, &signed) {
            Ok(opened) => opened,
            Err(error) => {
                let claimed = team.roster.machine_of(signed.signer).map(|machine| &team.roster.user_of(machine).name);
                let what = format!("a message in the name of {}", claimed.map_or("a stranger", |name| name.as_str()));
                return self.alarm(tx, team, seq, &what, &error).map(|()| None);
            }
        };
        match content.map(Cow::into_owned) {
            Ok(Content::Mail(mail)) => self.file_mail(tx, team, &envelope, mail)?,
            Ok(Content::News(news)) => self.file_news(tx, team, &envelope, news)?,
            Ok(Content::Retraction(earlier)) => self.file_retraction(tx, team, &envelope, earlier)?,
            Err(error) => self.refuse(tx, team, &envelope, &error)?,
        }
        if !team.is_me(envelope.sender.machine.id) {
            return Ok(None);
        }
        self.report_left_out(tx, team, &envelope)?;
        team.drop_stored(tx, envelope.id).map(|()| Some(envelope.id))
    }

    /// Tells a local sender of each recipient that had gone before its letter left.
    fn report_left_out(&self, tx: &mut Tx, team: &Team, Envelope { id, to, .. }: &Envelope) -> Result<()> {
        let Some(Flight { outgoing, .. }) = team.outbox.get(*id) else { return Ok(()) };
        let left_out = outgoing.to.iter().filter(|place| !to.contains(place));
        left_out.filter_map(|place| team.roster.address_of(PeerId(place.0))).try_for_each(|gone| {
            let news = News::Removed { agent: gone.name().clone(), messages: vec![*id], count: 1, last: *id };
            tell(self, tx, outgoing.sender, &news)
        })
    }

    /// Tells the person here, and the sender there.
    fn refuse(&self, tx: &mut Tx, team: &Team, envelope: &Envelope, cause: &agentmoot_protocol::Error) -> Result<()> {
        let from = &team.roster.user_of(envelope.sender.machine).name;
        self.alarm(tx, team, envelope.seq, &format!("the message {} from {from}", envelope.id), cause)?;
        self.tell_sender(tx, team, envelope, |message, user| News::Unreadable { message, user })
    }

    fn tell_sender(
        &self,
        tx: &mut Tx,
        team: &Team,
        envelope: &Envelope,
        news: impl FnOnce(Id, agentmoot_protocol::Name) -> News,
    ) -> Result<()> {
        // A restored key reads its old mail again, which is no news to anybody.
        match (self.sender_of(team, envelope), team.me()) {
            (Some(sender), Ok((_, me))) if envelope.at >= team.membership.since => {
                tell(self, tx, sender, &news(envelope.id, me.name.clone()))
            }
            _ => Ok(()),
        }
    }

    /// The sender as the local log has it.
    fn sender_of(&self, team: &Team, envelope: &Envelope) -> Option<MemberId> {
        let peer = envelope.sender.peer?;
        let own = team.is_me(envelope.sender.machine.id).then(|| self.mailbox_of(team, peer)).flatten();
        Some(own.unwrap_or(MemberId(team.id.pack(peer.0))))
    }

    fn file_mail(&self, tx: &mut Tx, team: &Team, envelope: &Envelope, mail: Mail) -> Result<()> {
        let (user, waits) = (envelope.sender.machine.user, mail.waits);
        // A hub sends the commons to every member, even to one who is banned from the channel.
        let is_shut = |place| {
            team.roster.rooms.get(place).zip(team.me().ok()).is_some_and(|(room, (_, me))| !room.charter.admits(me))
        };
        if envelope.to.iter().all(is_shut) {
            return Ok(());
        }
        let Some(mut post) = self.post_of(team, envelope, mail) else { return Ok(()) };
        // Nobody replaces what another has said.
        let replaced = post.message.supersedes.map(|earlier| posts::find(tx, earlier)).transpose()?.flatten();
        if replaced.is_some_and(|(_, earlier)| earlier.sender != post.sender) {
            post.message.supersedes = None;
        }
        let signed_as = |post: &Post| (post.message.from.clone(), post.message.at);
        let is_replayed = match posts::find(tx, envelope.id)? {
            None => was_pruned(tx, &post)?,
            Some((_, earlier)) if earlier.sender == post.sender && remnant(&earlier) == remnant(&post) => true,
            // A machine that has joined again reads the log anew.
            Some((_, earlier)) if earlier.origin.is_some() && signed_as(&earlier) == signed_as(&post) => return Ok(()),
            Some(_) => return self.refuse(tx, team, envelope, &Code::Conflict.error("another message has its id", "")),
        };
        if is_replayed {
            let what = format!("the message {} from {}", envelope.id, post.message.from);
            return self.alarm(tx, team, envelope.seq, &what, &Code::Untrusted.error("it has come before", ""));
        }
        if team.is_unaccepted(user) {
            return self.hold(tx, team, envelope, &post);
        }
        for place in &envelope.to {
            let Some(agent) = team.roster.agents.get(&PeerId(place.0)).filter(|agent| team.is_me(agent.machine)) else {
                continue;
            };
            if self.mailbox_of(team, agent.id).is_none() {
                let agent = agent.address.name().clone();
                self.tell_sender(tx, team, envelope, |last, _| News::Removed {
                    agent,
                    messages: vec![last],
                    count: 1,
                    last,
                })?;
            } else if self.teams.levels.between(team.id, Some(user), None) == Level::Notify {
                self.introduce(tx, team, envelope, &post, waits)?;
            }
        }
        self.deliver(tx, post, waits)
    }

    fn deliver(&self, tx: &mut Tx, post: Post, waits: bool) -> Result<()> {
        let answers = post.message.reply_to.map(|question| posts::find(tx, question)).transpose()?.flatten();
        store(self, tx, post, answers.as_ref(), waits).map(drop)
    }

    fn post_of(&self, team: &Team, envelope: &Envelope, mail: Mail) -> Option<Post> {
        let Mail {
            text,
            priority,
            at,
            reply_to,
            no_reply,
            expires_at,
            supersedes,
            after_reading,
            mut chain,
            mode,
            waits: _,
        } = mail;
        chain.truncate(limits::CHAIN);
        let (roster, peer) = (&team.roster, envelope.sender.peer?);
        let is_own = team.me.as_ref().is_some_and(|me| me.user == envelope.sender.machine.user);
        let kind = match roster.agents.contains_key(&peer) {
            true => Kind::Agent,
            false if is_own => Kind::Person,
            false => Kind::Teammate,
        };
        let to = Targets(envelope.to.iter().map(|place| roster.place(*place).map(Into::into)).collect::<Option<_>>()?);
        let blank = Message::blank(envelope.id, roster.address_of(peer)?, kind, to, at.clamped());
        let (mesh, expires_at) = (Some(team.name().clone()), expires_at.map(Timestamp::clamped));
        let message =
            Message { text, priority, reply_to, no_reply, expires_at, supersedes, after_reading, mesh, ..blank };
        // Only a sender's own user can trace it, so nobody else needs to know who was there.
        let others = |place: &PlaceId| {
            let recipients = if is_own { roster.recipients(*place) } else { Vec::new() };
            let others =
                recipients.into_iter().filter(|other| *other != peer && self.mailbox_of(team, *other).is_none());
            others.map(|other| MemberId(team.id.pack(other.0))).collect()
        };
        let origin = Origin { entry: team.id.pack(envelope.seq), elsewhere: envelope.to.iter().map(others).collect() };
        let rooms = envelope.to.iter().map(|place| self.room_of(team, *place)).collect();
        let mode = mode.filter(|_| is_own && kind == Kind::Agent);
        Some(Post { origin: Some(origin), chain, mode, ..Post::new(self.sender_of(team, envelope)?, rooms, message) })
    }

    /// The first time that someone writes whom agents may not answer, the person is asked, and the writer told.
    fn introduce(&self, tx: &mut Tx, team: &Team, envelope: &Envelope, post: &Post, waits: bool) -> Result<()> {
        let user = team.roster.user_of(envelope.sender.machine);
        let is_first =
            tx.db.run("INSERT OR IGNORE INTO contacts (team, user) VALUES (?1, ?2)", &[&team.id, &user.id.0])? > 0;
        if is_first {
            let (Message { from, to, id, .. }, user, mesh) = (&post.message, &user.name, team.name());
            let text = format!(
                "{from} wrote to {to} ({id}). Your agents may only pass mail from {user} on to you. To let them \
                 answer: `moot perm set converse --user {user} --mesh {mesh}`."
            );
            notice(self, tx, self.person, Priority::Next, None, text, None)?;
        }
        match is_first || waits {
            true => self.tell_sender(tx, team, envelope, |message, user| News::NeedsPerson { message, user }),
            false => Ok(()),
        }
    }

    /// Keeps a post out of every mailbox until the person has accepted its sender's changed key.
    fn hold(&self, tx: &mut Tx, team: &Team, envelope: &Envelope, post: &Post) -> Result<()> {
        let (user, bytes) = (team.roster.user_of(envelope.sender.machine), wire::encode(post));
        let sql = "SELECT total FROM unaccepted WHERE team = ?1 AND user = ?2 ORDER BY seq DESC LIMIT 1";
        let held = tx.db.one(sql, &[&team.id, &user.id.0])?.unwrap_or(0usize);
        if held >= limits::UNACCEPTED {
            return self.refuse(tx, team, envelope, &Code::TooLarge.error("too much waits for their new key", ""));
        }
        let sql = "INSERT INTO unaccepted (team, user, seq, id, total, post) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        tx.db.run(sql, &[&team.id, &user.id.0, &envelope.seq, &envelope.id, &(held + bytes.len()), &bytes])?;
        if held == 0 {
            let (name, mesh) = (&user.name, team.name());
            let text = format!("{name} wrote with a new key. Their mail waits for `moot verify {name} --mesh {mesh}`.");
            notice(self, tx, self.person, Priority::Next, None, text, None)?;
        }
        match post.rooms.iter().any(|room| self.agents.contains_key(&MemberId(room.0))) {
            true => self.tell_sender(tx, team, envelope, |message, user| News::Unaccepted { message, user }),
            false => Ok(()),
        }
    }

    /// Delivers what waited for a user's key to be accepted.
    pub(super) fn release_mail(&self, tx: &mut Tx, team: &Team, user: UserId) -> Result<()> {
        let sql = "SELECT post FROM unaccepted WHERE team = ?1 AND user = ?2 AND post IS NOT NULL ORDER BY seq";
        for bytes in tx.db.all::<Vec<u8>>(sql, &[&team.id, &user.0])? {
            let post: Post = wire::decode(&bytes)?;
            if posts::find(tx, post.message.id)?.is_none() {
                self.deliver(tx, post, false)?;
            }
        }
        tx.db.run("DELETE FROM unaccepted WHERE team = ?1 AND user = ?2", &[&team.id, &user.0]).map(drop)
    }

    /// News counts only from a recipient's machine, and each kind once, so it cannot be used to wake.
    fn file_news(&self, tx: &mut Tx, team: &Team, envelope: &Envelope, news: News) -> Result<()> {
        let Some((_, post)) = posts::find(tx, news.message())? else { return Ok(()) };
        let machine = envelope.sender.machine;
        let is_there = |recipient: &MemberId| {
            let peer = self.teams.unpack(recipient.0).filter(|(of, _)| of.id == team.id);
            peer.and_then(|(_, peer)| team.roster.owner_of(PeerId(peer))).is_some_and(|user| user.id == machine.user)
        };
        let recipients = post.origin.iter().flat_map(|origin| origin.elsewhere.iter().flatten());
        let names: Vec<_> = recipients.filter(|one| is_there(one)).filter_map(|one| self.address_of(*one)).collect();
        if names.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = names.iter().map(|address| address.name()).collect();
        let mut news = news.vetted(&team.roster.user_of(machine).name, &names);
        if let News::Removed { messages, last, .. } = &mut news {
            // An id is sixteen letters of the writer's choosing too.
            let is_senders = |id: &Id| matches!(posts::find(tx, *id), Ok(Some((_, it))) if it.sender == post.sender);
            *messages = messages.iter().take(News::LISTED).copied().filter(is_senders).collect();
            messages.extend(messages.is_empty().then_some(*last));
        }
        let (salt, kind, agent) = (self.teams.salt, <&str>::from(&news), news.agent());
        let key = Id::derived(&format!("{salt} {} {} {kind} {agent:?}", post.message.id, machine.id.0.0));
        crate::mail::report(self, tx, post.sender, &news, Some(key))
    }

    fn file_retraction(&self, tx: &mut Tx, team: &Team, envelope: &Envelope, earlier: Id) -> Result<()> {
        match posts::find(tx, earlier)? {
            Some((seq, post))
                if Some(post.sender) == self.sender_of(team, envelope) && post.message.retracted_at.is_none() =>
            {
                posts::retract(tx, seq, post)
            }
            Some(_) => Ok(()),
            None => {
                let sql = "UPDATE unaccepted SET post = NULL WHERE team = ?1 AND user = ?2 AND id = ?3";
                tx.db.run(sql, &[&team.id, &envelope.sender.machine.user.0, &earlier]).map(drop)
            }
        }
    }
}

/// The outer result is whether the letter is genuine, and the inner whether it can be read.
fn open<'a>(
    team: &'a Team,
    seq: Seq,
    at: Timestamp,
    digest: [u8; 32],
    signed: &Signed<Letter>,
) -> Result<(Envelope<'a>, Result<Cow<'a, Content>>)> {
    // The very bytes that this machine has just sent need no second look.
    let own = (signed.signer == team.key.public()).then(|| signed.unverified().ok()).flatten();
    let own = own.and_then(|letter| Some((team.outbox.sent_as(letter.id, digest)?, letter)));
    let (known, letter) = match own {
        Some((content, letter)) => (Some(content), letter),
        None => (None, signed.verify(team.roster.root)?),
    };
    let sender = team.roster.sender(signed.signer, &letter)?;
    team.roster.check(sender, &letter)?;
    let envelope = Envelope { seq, at, id: letter.id, sender, to: letter.to.clone() };
    let reader = team.me.as_ref().map(|me| me.id);
    let read = || team.roster.read(reader, &team.key, sender, letter).map(Cow::Owned);
    Ok((envelope, known.map(Cow::Borrowed).map_or_else(read, Ok)))
}
