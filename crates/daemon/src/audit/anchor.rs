//! The ends of the audit trail, in a small file beside the store.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use agentmoot_host::{Home, file};
use agentmoot_hub::Mesh;
use agentmoot_protocol::{Error, Id, Result, Seq, Timestamp, wire};
use agentmoot_team::link::Cursor;
use serde::{Deserialize, Serialize};

/// It is always written whole, within one sector, so a crash leaves the old or the new.
const SIZE: usize = 512;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ends {
    store: Id,
    /// Rows up to here have been pruned.
    pub start: Cursor,
    pub head: Cursor,
    /// A head that was once found missing or changed. Later rows cannot mend that.
    pub lost: Option<Seq>,
    /// When pruning met a trail that was not whole, and its head then.
    doubt: Option<(Timestamp, Seq)>,
}

pub struct Anchor {
    pub ends: Ends,
    file: File,
    path: PathBuf,
}

impl Anchor {
    /// Also returns the head of another store's trail, if the file was that one's.
    pub fn open(home: &Home, store: Id) -> Result<(Self, Option<Cursor>)> {
        let path = home.audit_head();
        let file = file::open_lock(&path)?;
        let found = std::fs::read(&path).ok().and_then(|bytes| wire::decode::<Ends>(&bytes).ok());
        let fresh = Ends { store, start: Cursor::default(), head: Cursor::default(), lost: None, doubt: None };
        let ends = found.filter(|ends| ends.store == store).unwrap_or(fresh);
        Ok((Self { ends, file, path }, found.filter(|ends| ends.store != store).map(|ends| ends.head)))
    }

    pub fn head(&self) -> Cursor {
        self.ends.head
    }

    pub fn start(&self) -> Cursor {
        self.ends.start
    }

    /// Moves on to the store's last row, having seen whether the old head is still there.
    pub fn follow(&mut self, mesh: &Mesh) -> Result<()> {
        self.look_for_head(mesh)?;
        let head = &mut self.ends.head;
        *head = super::last(mesh)?.filter(|last| last.seq > head.seq).unwrap_or(*head);
        Ok(())
    }

    pub fn look_for_head(&mut self, mesh: &Mesh) -> Result<()> {
        let Ends { start, head, lost, .. } = &mut self.ends;
        if head.seq > start.seq
            && mesh.db.one("SELECT hash FROM audit WHERE seq = ?1", &[&head.seq])? != Some(head.hash)
        {
            lost.get_or_insert(head.seq);
        }
        Ok(())
    }

    /// Notes that the trail is not whole. Returns since when that is known, and its head then.
    pub fn doubt(&mut self, now: Timestamp) -> Result<(Timestamp, Seq)> {
        let doubt = *self.ends.doubt.get_or_insert((now, self.ends.head.seq));
        self.save().map(|()| doubt)
    }

    /// It needs no fsync: an older head is still one that the trail must hold.
    pub fn save(&self) -> Result<()> {
        let mut bytes = wire::encode(&self.ends);
        bytes.resize(SIZE, 0);
        self.file.write_all_at(&bytes, 0).map_err(|cause| self.failure(cause))
    }

    pub fn restart(&mut self, start: Cursor) -> Result<()> {
        (self.ends.start, self.ends.lost) = (start, self.ends.lost.filter(|lost| *lost > start.seq));
        self.ends.doubt.take_if(|(_, head)| *head <= start.seq);
        self.save()?;
        self.file.sync_data().map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: std::io::Error) -> Error {
        Error::io(format_args!("write {}", self.path.display()), cause)
    }
}
