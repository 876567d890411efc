//! The people and agents of a mesh.

use agentmoot_protocol::wire::Project;
use agentmoot_protocol::{Address, Code, Kind, Name, Result, Seq, Timestamp};

use crate::{Event, MemberId, Mesh, RoomKind, SeatId, Tx, rooms};

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub id: MemberId,
    pub address: Address,
    pub kind: Kind,
    pub project: Option<Project>,
}

fn member((id, address, kind, project): (MemberId, Address, Kind, Option<Project>)) -> Member {
    Member { id, address, kind, project }
}

/// Every member that has not been removed, oldest first.
pub fn all(mesh: &Mesh) -> Result<Vec<Member>> {
    let sql = "SELECT id, address, kind, project FROM members WHERE mesh = ?1 AND removed_at IS NULL ORDER BY id";
    Ok(mesh.db.all(sql, &[&mesh.id])?.into_iter().map(member).collect())
}

/// A member, even one that has been removed.
pub fn get(mesh: &Mesh, id: MemberId) -> Result<Member> {
    mesh.db
        .exactly_one("SELECT id, address, kind, project FROM members WHERE mesh = ?1 AND id = ?2", &[&mesh.id, &id])
        .map(member)
}

pub fn removed_at(mesh: &Mesh, id: MemberId) -> Result<Option<Timestamp>> {
    mesh.db.exactly_one("SELECT removed_at FROM members WHERE mesh = ?1 AND id = ?2", &[&mesh.id, &id])
}

pub fn add(tx: &mut Tx, address: Address, kind: Kind, project: Option<Project>) -> Result<MemberId> {
    check_free(tx, &address)?;
    let id = MemberId(tx.append(Event::Added { address: address.clone(), kind, project: project.clone() })?);
    let sql = "INSERT INTO members (mesh, id, address, kind, project) VALUES (?1, ?2, ?3, ?4, ?5)";
    tx.db.run(sql, &[&tx.id, &id, &address, &kind, &project])?;
    rooms::insert_seat(tx, SeatId(id.0), id.room(), id, None)?;
    if let Some(project) = project {
        enter_project(tx, id, &project)?;
    }
    Ok(id)
}

pub fn rename(tx: &mut Tx, member: &Member, name: Name) -> Result<Address> {
    let address = member.address.renamed(name);
    if address != member.address {
        check_free(tx, &address)?;
        tx.append(Event::Renamed { member: member.id, address: address.clone() })?;
        tx.db.run("UPDATE members SET address = ?3 WHERE mesh = ?1 AND id = ?2", &[&tx.id, &member.id, &address])?;
    }
    Ok(address)
}

/// Puts an agent in a project. `listens` is whether `*` reaches it there.
pub fn place(tx: &mut Tx, member: &Member, project: &Project, listens: bool) -> Result<()> {
    let moves = member.project.as_ref() != Some(project);
    if let Some(old) = member.project.as_ref().filter(|_| moves || !listens)
        && let Some(room) = rooms::find(tx, RoomKind::Project, &old.0)?
    {
        rooms::leave(tx, member.id, room.id)?;
    }
    if moves {
        tx.append(Event::Moved { member: member.id, project: project.clone() })?;
        tx.db.run("UPDATE members SET project = ?3 WHERE mesh = ?1 AND id = ?2", &[&tx.id, &member.id, project])?;
    }
    if listens { enter_project(tx, member.id, project) } else { Ok(()) }
}

/// Frees a member's name. Its id stays, so that old messages can still be traced.
pub fn remove(tx: &mut Tx, member: MemberId) -> Result<()> {
    let seq = tx.append(Event::Removed { member })?;
    tx.db.run("UPDATE members SET removed_at = ?3 WHERE mesh = ?1 AND id = ?2", &[&tx.id, &member, &tx.now])?;
    tx.db
        .run(
            "UPDATE seats SET until = ?3 WHERE mesh = ?1 AND member = ?2 AND until = ?4",
            &[&tx.id, &member, &seq, &Seq::END],
        )
        .map(drop)
}

fn enter_project(tx: &mut Tx, member: MemberId, project: &Project) -> Result<()> {
    let room = rooms::find_or_open(tx, RoomKind::Project, &project.0)?;
    rooms::join(tx, member, room.id, None).map(drop)
}

/// A person's address is a bare name, so an agent of that name could be taken for them.
fn check_free(mesh: &Mesh, address: &Address) -> Result<()> {
    let sql = "SELECT address FROM members WHERE mesh = ?1 AND address IN (?2, ?3) AND removed_at IS NULL";
    match mesh.db.one::<Address>(sql, &[&mesh.id, address, address.name()])? {
        Some(holder) => Err(Code::NameTaken
            .error(format!("the name \"{}\" belongs to {holder}", address.name()), "Choose another name.")),
        None => Ok(()),
    }
}
