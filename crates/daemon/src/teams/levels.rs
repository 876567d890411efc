//! The person's levels. They are in this machine's store alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use agentmoot_hub::{MemberId, Post, RoomId, Tx, posts, rooms};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::levels::{self, LevelRow, PermSet, PermShow};
use agentmoot_protocol::{Code, LOCAL, Level, Message, Mode, Name, Place, Result, Seq, wire};
use agentmoot_team::{PeerId, PlaceId, Roster, Scope, UserId};

use super::{Team, TeamId};
use crate::calls::Call;
use crate::mail::{Filter, Step};
use crate::state::State;

/// In place of a team: every team for what is direct or of a whole mesh, and `local` for a channel.
pub(super) const ANY: TeamId = TeamId(0);

/// All that it takes to tell a message's level, on any thread.
#[derive(Clone, Default)]
pub struct Levels {
    set: BTreeMap<(TeamId, Scope), Level>,
    /// Each team's roster, and this machine's user in it.
    teams: BTreeMap<TeamId, (Arc<Roster>, Option<UserId>)>,
    /// That user's name, by the team's.
    users: BTreeMap<Name, Name>,
}

impl Levels {
    /// The level of a user's mail in a channel or group, or else directly. No user stands for other people at large.
    pub fn between(&self, team: TeamId, user: Option<UserId>, room: Option<PlaceId>) -> Level {
        let (known, set) = (self.teams.get(&team), |team, scope| self.set.get(&(team, scope)).copied());
        let specific = user.and_then(|user| set(team, Scope::User(user))).or_else(|| set(team, Scope::Channel(room?)));
        if user.is_some() && known.is_some_and(|(_, own)| *own == user) {
            return specific.unwrap_or(Level::Act);
        }
        let is_channel =
            known.zip(room).and_then(|((roster, _), room)| roster.rooms.get(&room)).is_some_and(|room| !room.is_group);
        specific.or_else(|| wider(team, is_channel).find_map(|(team, scope)| set(team, scope))).unwrap_or(Level::Notify)
    }

    /// The level of the local agents' own mail in a room.
    pub fn own_in(&self, room: RoomId) -> Level {
        let (team, place) = TeamId::unpack(room.0).unwrap_or((ANY, room.0));
        self.set.get(&(team, Scope::Channel(PlaceId(place)))).copied().unwrap_or(Level::Act)
    }

    /// The level of a post in one of its rooms, for a reader in this mode. It follows the verified signer.
    pub fn of(&self, post: &Post, room: RoomId, reader: Option<Mode>) -> Level {
        let level = TeamId::unpack(post.sender.0).map_or_else(
            || self.own_in(room),
            |(team, peer)| {
                let user = self.teams.get(&team).and_then(|(roster, _)| roster.owner_of(PeerId(peer)));
                self.between(team, user.map(|user| user.id), TeamId::unpack(room.0).map(|(_, place)| PlaceId(place)))
            },
        );
        // An agent must not get done through another what its own client would stop.
        let is_looser = post.mode.zip(reader).is_some_and(|(sender, reader)| reader > sender);
        if is_looser && self.chosen_for_own(post, room) != Some(Level::Act) {
            level.min(Level::Converse)
        } else {
            level
        }
    }

    /// The most specific level that the person has set and that covers a post of their own agents.
    fn chosen_for_own(&self, post: &Post, room: RoomId) -> Option<Level> {
        let (home, place) = TeamId::unpack(room.0).unwrap_or((ANY, room.0));
        let team = TeamId::unpack(post.sender.0).map_or(home, |(team, _)| team);
        let teams = self.teams.iter().filter(|(id, _)| team == ANY || **id == team);
        let own = teams.filter_map(|(id, (_, user))| Some((*id, Scope::User((*user)?))));
        let mut places = post.rooms.iter().zip(&post.message.to.0);
        let is_channel = places.any(|(one, to)| *one == room && matches!(to.place, Place::Channel(_)));
        let mut scopes = own.chain([(home, Scope::Channel(PlaceId(place)))]).chain(wider(team, is_channel));
        scopes.find_map(|scope| self.set.get(&scope).copied())
    }

    /// Whether a message is from another user's machine.
    pub fn is_outsiders(&self, message: &Message) -> bool {
        message.mesh.as_ref().is_some_and(|mesh| self.users.get(mesh) != Some(message.from.user()))
    }

    /// What holds in one team, for the person's next machine.
    pub(super) fn for_team(&self, team: TeamId) -> Vec<(Scope, Level)> {
        let shared = self
            .set
            .iter()
            .filter(|((of, scope), _)| *of == team || (*of == ANY && !matches!(scope, Scope::Channel(_))));
        Vec::from_iter(shared.map(|((_, scope), level)| (*scope, *level)).collect::<BTreeMap<_, _>>())
    }
}

/// The scopes that count where no user's or channel's level is set, in order.
fn wider(team: TeamId, is_channel: bool) -> impl Iterator<Item = (TeamId, Scope)> {
    let all = [(team, Scope::Direct), (ANY, Scope::Direct), (team, Scope::Mesh), (ANY, Scope::Mesh)];
    all.into_iter().filter(move |(_, scope)| !is_channel || *scope != Scope::Direct)
}

pub fn set(state: &State, tx: &mut Tx, call: &Call, op: PermSet) -> Result<levels::Levels> {
    let named = || call.mesh.as_ref().map_or(Ok(ANY), |_| state.team_for(call, None).map(|team| team.id));
    let (team, scope) = match (&op.channel, &op.user) {
        (Some(channel), _) => match state.team_room(call, channel)? {
            Some((team, room)) => (team.id, Scope::Channel(room.id)),
            None => (ANY, Scope::Channel(PlaceId(rooms::named(tx, channel)?.id.0))),
        },
        (None, Some(user)) => state.find_user(call, user).map(|(team, user)| (team.id, Scope::User(user.id)))?,
        (None, None) => (named()?, if op.direct { Scope::Direct } else { Scope::Mesh }),
    };
    if op.level.is_some() == op.clear {
        return Err(Code::Usage.error("give a level, or --clear", "The levels are mute, notify, converse and act."));
    }
    state.save_level(tx, team, scope, op.level)?;
    Ok(state.describe_levels(&stored(tx)?))
}

pub fn show(state: &mut State, _: &mut Call, _: &PermShow) -> Result<levels::Levels> {
    Ok(state.describe_levels(&state.teams.levels.set))
}

fn stored(mesh: &agentmoot_hub::Mesh) -> Result<BTreeMap<(TeamId, Scope), Level>> {
    let rows = mesh.db.all::<(TeamId, Vec<u8>, Level)>("SELECT team, scope, level FROM levels", &[])?;
    rows.into_iter().map(|(team, scope, level)| Ok(((team, wire::decode(&scope)?), level))).collect()
}

impl State {
    pub fn mode_of(&self, member: MemberId) -> Option<Mode> {
        self.agents.get(&member)?.record.mode
    }

    /// The level at which a post reaches a member, if it does: the lesser of its seat's and the person's.
    pub fn level(&self, member: MemberId, seq: Seq, post: &Post) -> Option<Level> {
        let lanes = self.agents.get(&member).filter(|_| post.sender != member)?.mailbox.lanes_of(seq, post);
        let mode = self.mode_of(member);
        let level = lanes.map(|lane| lane.terms.level.min(self.teams.levels.of(post, lane.seat.room, mode))).max()?;
        // Levels bind agents. For the person, only muting counts.
        Some(if member == self.person && level > Level::Mute { Level::Act } else { level })
    }

    /// Whether the person has muted a post wherever it reaches a member. It is then not mail, only history.
    pub fn is_muted(&self, member: MemberId, seq: Seq, post: &Post) -> bool {
        let lanes = self.agents.get(&member).into_iter().flat_map(|agent| agent.mailbox.lanes_of(seq, post));
        lanes.map(|lane| self.teams.levels.of(post, lane.seat.room, None)).max() == Some(Level::Mute)
    }

    pub fn set_channel_level(&self, tx: &Tx, room: RoomId, level: Level) -> Result<()> {
        let (team, place) = TeamId::unpack(room.0).unwrap_or((ANY, room.0));
        self.save_level(tx, team, Scope::Channel(PlaceId(place)), Some(level))
    }

    /// The most that an agent may join a room at.
    pub fn ceiling(&self, room: RoomId) -> Level {
        let Some((team, place)) = self.teams.unpack(room.0) else { return self.teams.levels.own_in(room) };
        let is_alone = team.roster.present_users().nth(1).is_none();
        self.teams.levels.between(
            team.id,
            team.me.as_ref().map(|me| me.user).filter(|_| is_alone),
            Some(PlaceId(place)),
        )
    }

    pub(super) fn save_level(&self, tx: &Tx, team: TeamId, scope: Scope, level: Option<Level>) -> Result<()> {
        self.teams.rewritten.set(true);
        let row = self.describe_level(team, scope, level.unwrap_or_default());
        let target = row.as_ref().map(|row| format!("{} {}", row.scope, row.name.as_deref().unwrap_or_default()));
        let (target, change) =
            (target.unwrap_or_else(|| format!("{scope:?}")), level.map_or("cleared".into(), |level| level.to_string()));
        let mesh = self.teams.all.get(&team).map(Team::name);
        self.audit(tx, Note::new(AuditKind::Level, self.actor(self.person), target.trim_end(), change).within(mesh))?;
        let scope = wire::encode(&scope);
        match level {
            Some(level) => tx.db.run("INSERT OR REPLACE INTO levels VALUES (?1, ?2, ?3)", &[&team, &scope, &level]),
            None => tx.db.run("DELETE FROM levels WHERE team = ?1 AND scope = ?2", &[&team, &scope]),
        }
        .map(drop)
    }

    pub(super) fn load_levels(&mut self) -> Result<()> {
        let set = stored(&self.mesh)?;
        let mutes_more = set != self.teams.levels.set && set.values().any(|level| *level == Level::Mute);
        Arc::make_mut(&mut self.teams.levels).set = set;
        self.rosters_changed();
        let members: Vec<_> = self.agents.keys().copied().filter(|_| mutes_more).collect();
        members.into_iter().try_for_each(|member| self.drop_muted(member))
    }

    pub(super) fn rosters_changed(&mut self) {
        let known = |team: &Team| (team.id, (team.roster.clone(), team.me.as_ref().map(|me| me.user)));
        Arc::make_mut(&mut self.teams.levels).teams = self.teams.all.values().map(known).collect();
        let user = |team: &Team| Some((team.name().clone(), team.roster.user_of(team.me.as_ref()?).name.clone()));
        Arc::make_mut(&mut self.teams.levels).users = self.teams.all.values().filter_map(user).collect();
    }

    /// What is muted now must ring no doorbell. It stays in the history.
    fn drop_muted(&mut self, member: MemberId) -> Result<()> {
        for seq in self.agent(member)?.mailbox.unread(&self.mesh, Filter::ALL, usize::MAX)? {
            if posts::at(&self.mesh, seq)?.is_some_and(|post| self.is_muted(member, seq, &post)) {
                self.settle(member, &[seq], Step::Dropped);
            }
        }
        Ok(())
    }

    fn describe_levels(&self, set: &BTreeMap<(TeamId, Scope), Level>) -> levels::Levels {
        let mut set = set.clone();
        set.entry((ANY, Scope::Mesh)).or_insert(Level::Notify);
        let mut set = Vec::from_iter(set);
        set.sort_by_key(|((team, scope), _)| (*scope, *team == ANY));
        levels::Levels {
            levels: set
                .into_iter()
                .filter_map(|((team, scope), level)| self.describe_level(team, scope, level))
                .collect(),
        }
    }

    /// `None` if its user or channel has gone.
    fn describe_level(&self, team: TeamId, scope: Scope, level: Level) -> Option<LevelRow> {
        let team = self.teams.all.get(&team);
        let (kind, name) = match (scope, team) {
            (Scope::User(user), _) => {
                ("user", Some(team?.roster.users.get(&user).filter(|user| user.is_present())?.name.to_string()))
            }
            (Scope::Channel(room), Some(team)) => ("channel", Some(team.roster.place(room)?.to_string())),
            (Scope::Channel(room), None) => {
                ("channel", Some(self.roster.rooms().iter().find(|one| one.id.0 == room.0)?.target().to_string()))
            }
            (Scope::Direct, _) => ("direct", None),
            (Scope::Mesh, Some(_)) => ("mesh", None),
            (Scope::Mesh, None) => ("default", None),
        };
        let mesh = team.map(|team| team.name().clone()).or(name.is_some().then_some(LOCAL));
        Some(LevelRow { scope: kind.into(), mesh, name, level })
    }

    /// Refuses an agent a letter that its person's levels do not let it write.
    pub fn check_levels(&self, team: &Team, to: &[PlaceId]) -> Result<()> {
        let (_, me) = team.me()?;
        for place in to.iter().copied() {
            let room = team.roster.rooms.get(&place);
            let (users, scope): (Vec<_>, _) = match room.filter(|room| !room.is_group) {
                Some(channel) => {
                    let is_alone = team.roster.present_users().nth(1).is_none();
                    (vec![is_alone.then_some(me)], Some(format!("--channel {}", channel.charter.name)))
                }
                None => {
                    (team.roster.recipients(place).into_iter().map(|peer| team.roster.owner_of(peer)).collect(), None)
                }
            };
            for user in users {
                let level = self.teams.levels.between(team.id, user.map(|user| user.id), room.map(|room| room.id));
                if level < Level::Converse {
                    let who = user.filter(|_| scope.is_none()).map(|user| user.name.to_string());
                    let what = who.clone().or(room.map(|room| room.place().to_string())).unwrap_or_default();
                    let scope = scope.unwrap_or_else(|| format!("--user {what}"));
                    return Err(Code::Forbidden.error(
                        format!("your person has {what} at level {level}, which does not let you write"),
                        format!("Ask your person to run `moot perm set converse {scope} --mesh {}`.", team.name()),
                    ));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const OURS: TeamId = TeamId(1);
    const ME: UserId = UserId(Seq(0));

    fn level() -> impl Strategy<Value = Level> {
        proptest::sample::select(&[Level::Mute, Level::Notify, Level::Converse, Level::Act][..])
    }

    fn setting() -> impl Strategy<Value = ((TeamId, Scope), Level)> {
        let (user, room) = (|n| Scope::User(UserId(Seq(n))), |n| Scope::Channel(PlaceId(Seq(n))));
        let scope =
            prop_oneof![(0..3i64).prop_map(user), (0..3i64).prop_map(room), Just(Scope::Direct), Just(Scope::Mesh)];
        (((0..3u8).prop_map(|team| TeamId(team.into())), scope), level())
    }

    proptest! {
        #[test]
        fn the_most_specific_level_that_concerns_a_message_decides_and_no_other(
            settings in vec(setting(), 0..12),
            user in (0..3i64).prop_map(|n| UserId(Seq(n))),
            room in proptest::option::of((0..3i64).prop_map(|n| PlaceId(Seq(n)))),
        ) {
            let teams = [(OURS, (Arc::default(), Some(ME)))].into();
            let levels = Levels { set: settings.into_iter().collect(), teams, users: BTreeMap::new() };
            let concerns = |(team, scope): (TeamId, Scope)| match scope {
                Scope::User(one) => team == OURS && one == user,
                Scope::Channel(one) => team == OURS && Some(one) == room,
                Scope::Direct | Scope::Mesh => user != ME && [OURS, ANY].contains(&team),
            };
            let concerning = levels.set.iter().filter(|(key, _)| concerns(**key));
            let decisive = concerning.min_by_key(|((team, scope), _)| (*scope, *team == ANY)).map(|(_, level)| *level);
            let default = if user == ME { Level::Act } else { Level::Notify };
            prop_assert_eq!(levels.between(OURS, Some(user), room), decisive.unwrap_or(default));
        }
    }
}
