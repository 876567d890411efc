//! Who may found a mesh on this hub.

use agentmoot_crypto::{PublicKey, Signed};
use agentmoot_protocol::{Code, Name, Result, UserRole, limits};
use agentmoot_team::link::Down;
use agentmoot_team::{Admission, Deed};

use super::Writer;
use crate::link::Link;
use crate::mesh::{Entering, Mesh, not_in_mesh};
use crate::rules::{check_mesh_name, store_is_down};

impl Writer {
    pub(super) fn door(&self, link: &Link, name: &Name) -> Down {
        let root = self.meshes.get(name).and_then(Mesh::root);
        Down::Door { root, enrolled: self.has(name, link.key), terms: self.rules.terms.clone() }
    }

    fn has(&self, name: &Name, key: PublicKey) -> bool {
        self.meshes.get(name).is_some_and(|mesh| mesh.roster.machine_of(key).is_some())
    }

    pub(super) fn enter(
        &mut self,
        link: &Link,
        name: &Name,
        deed: Signed<Deed>,
        admission: Option<Signed<Admission>>,
    ) -> Result<()> {
        if self.has(name, link.key) {
            return Ok(());
        }
        let entering = Entering::read(link, name, deed)?;
        if entering.founds() {
            self.check_founder(name, &entering.signed, admission)?;
            entering.rehearse(&self.rules.terms)?;
            self.make(name)?;
        }
        self.meshes.get_mut(name).ok_or_else(not_in_mesh)?.enter(&entering, &self.rules.terms)
    }

    fn check_founder(&self, name: &Name, deed: &Signed<Deed>, admission: Option<Signed<Admission>>) -> Result<()> {
        check_mesh_name(name)?;
        if self.meshes.get(name).and_then(Mesh::root).is_some() {
            return Err(Mesh::taken(name));
        }
        let key = deed.signer;
        let admits = |admission: Signed<Admission>| {
            admission.signer == self.founding && admission.verify(Deed::root_of(deed)) == Ok(Admission { machine: key })
        };
        let is_admin_of = |Mesh { roster, .. }: &Mesh| {
            roster.machine_of(key).is_some_and(|machine| roster.user_of(machine).role >= UserRole::Admin)
        };
        match *name == self.rules.first {
            _ if self.rules.pins(key) => Ok(()),
            true if admission.is_some_and(admits) => Ok(()),
            true => Err(Code::Forbidden.error(
                format!("only the hub's first invite can found {name}"),
                "Use the link that `moot serve` printed.",
            )),
            false if self.meshes.values().any(is_admin_of) => Ok(()),
            false => Err(Code::Forbidden
                .error("only an owner or an admin on this hub may make a mesh", "Ask one of them to make it.")),
        }
    }

    fn make(&mut self, name: &Name) -> Result<()> {
        if self.meshes.contains_key(name) {
            return Ok(());
        }
        if self.meshes.len() >= limits::MESHES {
            return Err(
                Code::TooLarge.error(format!("the limit is {} meshes a hub", limits::MESHES), "Use another hub.")
            );
        }
        let mesh = Mesh::open(&self.db, name).inspect_err(|error| tracing::error!(%error, "cannot make a mesh"));
        self.meshes.insert(name.clone(), mesh.map_err(|_| store_is_down())?);
        Ok(())
    }
}
