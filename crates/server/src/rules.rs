//! What the operator's flags say.

use agentmoot_crypto::PublicKey;
use agentmoot_protocol::ops::config::Preset;
use agentmoot_protocol::ops::serve::Serve;
use agentmoot_protocol::{Code, Error, LOCAL, Name, Result, Span};
use agentmoot_team::Terms;

#[derive(Clone)]
pub struct Rules {
    /// The mesh that the founding invitation is for.
    pub first: Name,
    pub terms: Terms,
    pub preset: Preset,
    pub keep: Span,
}

impl Rules {
    pub fn of(op: &Serve, first: Name) -> Result<Self> {
        check_mesh_name(&first)?;
        let terms = Terms::parse(op.open_registration, &op.admin)?;
        Ok(Self { first, terms, preset: op.guard_preset, keep: op.keep })
    }

    pub fn pins(&self, key: PublicKey) -> bool {
        self.terms.admins.values().any(|pinned| *pinned == key)
    }
}

pub fn check_mesh_name(name: &Name) -> Result<()> {
    if *name == LOCAL {
        return Err(Code::NameTaken.error("the name local is for each machine's own mesh", "Choose another name."));
    }
    Ok(())
}

/// Whether an error is the store's, and so says nothing against the request that met it.
pub fn is_passing(error: &Error) -> bool {
    matches!(error.code, Code::Store | Code::DiskFull | Code::Io | Code::Unavailable | Code::Timeout | Code::Internal)
}

/// What a daemon is told of any such error. The cause is for the operator alone.
pub fn store_is_down() -> Error {
    Code::Unavailable.error("the hub cannot use its store", "moot tries again. If it lasts, tell who runs the hub.")
}
