//! A message that waits for its sender's person, and what becomes of it then.

use agentmoot_hub::{Group, Member, MemberId, Post, RoomId, Tx, posts};
use agentmoot_protocol::{Code, Error, Id, Message, Place, Priority, Result, State as Reached, Target, Targets};
use agentmoot_team::{Content, Mail, PlaceId};
use serde::{Deserialize, Serialize};

use super::address::Way;
use super::store::{notice, store};
use crate::approvals::{self, Approval, Request};
use crate::guards::Attempt;
use crate::state::State;
use crate::teams::{Outgoing, TeamId};

const TOO_LATE: &str = "it was not approved in the time that its sender set";

#[derive(Serialize, Deserialize)]
pub struct Draft {
    pub id: Id,
    pub sender: MemberId,
    route: Route,
    /// Its destinations as they were called when it was held.
    pub addressed: Targets,
    pub mail: Mail,
}

/// By ids, so that it goes to nobody who has taken a recipient's name meanwhile.
#[derive(Serialize, Deserialize)]
enum Route {
    Local(Vec<RoomId>),
    Team { team: TeamId, places: Vec<PlaceId>, is_open: bool },
}

impl Draft {
    pub fn new(id: Id, sender: MemberId, way: Way, mail: Mail) -> Self {
        let (route, addressed) = match way {
            Way::Local(rooms, to) => (Route::Local(rooms), to),
            Way::Team(team, places) => {
                let to = places.iter().filter_map(|place| team.roster.place(*place)).map(|place| team.target(place));
                (
                    Route::Team { team: team.id, places: places.clone(), is_open: team.is_open(&places) },
                    Targets(to.collect()),
                )
            }
        };
        Self { id, sender, route, addressed, mail }
    }

    fn outgoing(&self, to: Vec<PlaceId>) -> Outgoing {
        let is_open = matches!(self.route, Route::Team { is_open: true, .. });
        Outgoing { id: self.id, sender: self.sender, is_open, to, content: Content::Mail(self.mail.clone()) }
    }
}

/// The post that a member's mail is in `local`.
pub fn local_post(id: Id, sender: &Member, rooms: Vec<RoomId>, to: Targets, mail: Mail) -> Post {
    let Mail { text, priority, at, reply_to, no_reply, expires_at, supersedes, after_reading, chain, mode, waits: _ } =
        mail;
    let blank = Message::blank(id, sender.address.clone(), sender.kind, to, at);
    let message = Message { text, priority, reply_to, no_reply, supersedes, expires_at, after_reading, ..blank };
    Post { chain, mode, ..Post::new(sender.id, rooms, message) }
}

/// A message that is held, or was until it was refused or expired.
pub struct Held {
    pub post: Post,
    pub state: Reached,
    pub reason: String,
}

impl State {
    /// `None` also once it has been approved, and so is elsewhere.
    pub fn held(&self, id: Id) -> Result<Option<Held>> {
        let Some(Approval { request: Request::Message { draft, why }, end, .. }) = approvals::find(&self.mesh, id)?
        else {
            return Ok(None);
        };
        let (state, reason) = match end {
            None => (Reached::Held, format!("{why}; it waits for `moot approve {id}`")),
            Some(end) if end.verdict == Some(agentmoot_protocol::ops::approvals::Verdict::Approved) => return Ok(None),
            Some(end) if end.reason == TOO_LATE => (Reached::Expired, end.reason),
            Some(end) => (Reached::Refused, end.reason),
        };
        let rooms = self.way_of(&draft).map(|way| self.rooms_of(&way)).unwrap_or_default();
        let mesh = draft.addressed.0.first().and_then(|target| target.mesh.clone());
        let to = Targets(draft.addressed.0.into_iter().map(|target| target.place.into()).collect());
        let mut post = local_post(id, &agentmoot_hub::members::get(&self.mesh, draft.sender)?, rooms, to, draft.mail);
        post.message.mesh = mesh;
        Ok(Some(Held { post, state, reason }))
    }

    fn way_of(&self, draft: &Draft) -> Result<Way<'_>> {
        let named = |(room, was): (&RoomId, &Target)| {
            let member =
                self.roster.member(MemberId(room.0)).map(|member| Place::Member(member.address.clone()).into());
            member.or_else(|| Some(self.roster.rooms().iter().find(|one| one.id == *room)?.target())).ok_or_else(|| {
                Code::NotFound.error(format!("{was} has gone since the message was held"), "`peers` lists who is here.")
            })
        };
        Ok(match &draft.route {
            Route::Team { team, places, .. } => Way::Team(self.teams.get(*team)?, places.clone()),
            Route::Local(rooms) => Way::Local(
                rooms.clone(),
                Targets(rooms.iter().zip(&draft.addressed.0).map(named).collect::<Result<_>>()?),
            ),
        })
    }

    /// An approved message passes the door again, all but what held it. The error is for the person.
    pub fn vet_held(&self, group: &Group, draft: &Draft) -> Result<()> {
        let id = draft.id;
        self.pass_again(group, draft).map_err(|Error { code, message, .. }| match code {
            Code::NotFound => Code::Conflict.error(message, format!("Run `moot deny {id}`.")),
            _ => code.error(
                format!("{id} cannot go now, and still waits. Its sender would be told: {message}"),
                format!("Approve it again when that has changed, or run `moot deny {id}`."),
            ),
        })
    }

    fn pass_again(&self, group: &Group, draft: &Draft) -> Result<()> {
        let (way, sender) = (self.way_of(draft)?, self.member(draft.sender)?);
        self.check_way(sender, &way)?;
        self.why_hold(sender.id, &way, "")?;
        if let Way::Team(team, places) = &way {
            team.check_keys(self.author(sender.id), &draft.outgoing(places.clone()))?;
        }
        let attempt = Attempt {
            id: draft.id,
            sender: sender.id,
            way: &way,
            text: &draft.mail.text,
            answers: None,
            may_repeat: true,
        };
        self.pass_limits(group, &attempt, self.rooms_of(&way))
    }

    /// Ends the held messages whose time has run out, and returns their ids.
    pub fn expire_held(&self, tx: &mut Tx) -> Result<Vec<Id>> {
        let due: Vec<Id> =
            tx.db.all("SELECT id FROM approvals WHERE ending IS NULL AND expires_at <= ?1", &[&tx.now])?;
        for id in due.iter().copied() {
            let Some(approval) = approvals::find(tx, id)? else { continue };
            let text = format!("Expired: your message {id} was not approved in time.");
            notice(self, tx, approval.member, Priority::Next, Some(id), text, None)?;
            self.call_off(tx, approval, TOO_LATE)?;
        }
        Ok(due)
    }

    pub fn release_held(&self, tx: &mut Tx, draft: &Draft) -> Result<()> {
        match self.way_of(draft)? {
            Way::Team(team, places) => self.queue(tx, team, &draft.outgoing(places)),
            Way::Local(rooms, to) => {
                let question = draft.mail.reply_to.map(|question| posts::find(tx, question)).transpose()?.flatten();
                let post = local_post(
                    draft.id,
                    self.member(draft.sender)?,
                    rooms,
                    to,
                    Mail { at: tx.now, ..draft.mail.clone() },
                );
                store(self, tx, post, question.as_ref(), draft.mail.waits).map(drop)
            }
        }
    }
}
