//! Founding a mesh, and enrolling in one.

use std::borrow::Cow;

use agentmoot_crypto::Signed;
use agentmoot_protocol::{Code, Error, Name, Result, Seq, Timestamp, UserRole, limits, wire};
use agentmoot_team::{Act, Deed, Grant, Record, Roster, Terms, UserId};

use super::submit::{check_signer, check_size, id_is_taken};
use super::{Mesh, not_in_mesh};
use crate::link::Link;
use crate::records;

/// A deed by which the key of a link would come in.
pub struct Entering {
    pub signed: Signed<Deed>,
    deed: Deed,
    record: Vec<u8>,
}

impl Entering {
    pub fn read(link: &Link, mesh: &Name, signed: Signed<Deed>) -> Result<Self> {
        check_signer(link, signed.signer)?;
        let record = wire::encode(&Record::Deed(signed.clone()));
        check_size("deed", record.len(), limits::DEED)?;
        let deed = signed.unverified()?;
        match &deed.act {
            Act::Enrol { .. } => Ok(Self { signed, deed, record }),
            Act::Found { mesh: named, .. } if named == mesh => Ok(Self { signed, deed, record }),
            _ => Err(Code::InvalidInput
                .error("the deed neither founds this mesh nor enrols in it", "Send other deeds with `submit`.")),
        }
    }

    pub fn founds(&self) -> bool {
        matches!(self.deed.act, Act::Found { .. })
    }

    /// Tries a founding on an empty roster, so that a bad one leaves no mesh behind.
    pub fn rehearse(&self, flags: &Terms) -> Result<()> {
        let mut roster = Roster::new(Deed::root_of(&self.signed));
        roster.admit(Seq(1), Timestamp::now(), &self.signed)?;
        self.check_name(&roster.users[&UserId(Seq(1))].name, flags)
    }

    /// Holds an enrolment to the roster, and to the operator's flags as they are now. Anyone can ask, so
    /// this comes before the roster is copied.
    fn check_enrolment(&self, roster: &Roster, now: Timestamp, flags: &Terms) -> Result<()> {
        let Act::Enrol { who, admission } = &self.deed.act else { return Ok(()) };
        self.signed.verify(roster.root)?;
        let (Grant::User { role }, invite) = roster.way_in(now, self.signed.signer, who, admission.as_ref())? else {
            return Ok(());
        };
        self.check_name(&who.user, flags)?;
        if invite.is_some() || flags.admins.contains_key(&who.user) || (flags.open && role == UserRole::Member) {
            return Ok(());
        }
        Err(Code::Forbidden.error("this mesh is by invite only", "Ask an admin for an invite."))
    }

    fn check_name(&self, user: &Name, flags: &Terms) -> Result<()> {
        if flags.admins.get(user).is_some_and(|key| *key != self.signed.signer) {
            return Err(Code::NameTaken.error(format!("the name {user} is reserved"), "Choose another with --user."));
        }
        Ok(())
    }
}

impl Mesh {
    pub fn enter(&mut self, entering: &Entering, flags: &Terms) -> Result<()> {
        let Entering { signed, deed, record } = entering;
        self.change(|group, draft| {
            match (draft.roster.users.is_empty(), entering.founds()) {
                _ if draft.roster.machine_of(signed.signer).is_some() => return Ok(()),
                (true, true) => draft.roster = Cow::Owned(Roster::new(Deed::root_of(signed))),
                (true, false) => return Err(not_in_mesh()),
                (false, true) => return Err(Self::taken(&draft.followers.feed.name)),
                (false, false) => {}
            }
            group.change(|tx| {
                if records::find(tx, deed.id)?.is_some() {
                    return Err(id_is_taken());
                }
                entering.check_enrolment(&draft.roster, tx.now, flags)?;
                draft.enact(tx, signed, deed, record.clone())?;
                draft.rates.charge_deed(
                    &draft.roster,
                    draft.roster.signer(signed.signer)?.user,
                    &deed.act,
                    record.len(),
                )
            })
        })
    }

    pub fn taken(name: &Name) -> Error {
        Code::NameTaken.error(
            format!("the hub's mesh {name} has an owner already"),
            "Ask its owner for an invite, or choose another name.",
        )
    }
}
