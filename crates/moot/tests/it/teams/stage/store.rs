//! A hub's store, as whoever runs the hub can read and change it.

use std::path::{Path, PathBuf};
use std::process::Command;

use agentmoot_crypto::{Fingerprint, SecretKey};
use agentmoot_hub::{Db, Location};
use agentmoot_protocol::{Seq, Timestamp, wire};
use agentmoot_team::link::Cursor;
use agentmoot_team::{Audience, Body, Content, Deed, Letter, Record, Roster};
use rusqlite::{Connection, params};

use crate::harness::Hub;

/// Of a hub with one mesh.
pub struct Store(pub Location);

impl Store {
    pub fn of(hub: &Hub) -> Self {
        Self(Location::File(hub.machine.home.join("data/hub.db")))
    }

    fn db(&self) -> Db {
        Db::open_reader(&self.0).unwrap()
    }

    /// Every record that has not been erased.
    pub fn records(&self) -> Vec<(Seq, Timestamp, Record)> {
        let sql = "SELECT position, at, body FROM log WHERE length(body) > 0 ORDER BY position";
        let rows = self.db().all::<(i64, Timestamp, Vec<u8>)>(sql, &[]).unwrap();
        rows.into_iter().map(|(position, at, body)| (seq(position), at, wire::decode(&body).unwrap())).collect()
    }

    pub fn letters(&self) -> Vec<Letter> {
        let letters = self.records().into_iter().filter_map(|(.., record)| match record {
            Record::Letter(signed) => signed.unverified().ok(),
            Record::Deed(_) => None,
        });
        letters.collect()
    }

    /// The sum of the genuine deeds.
    pub fn roster(&self) -> Roster {
        let mut roster = None;
        for (seq, at, record) in self.records() {
            if let Record::Deed(signed) = record {
                let _ = roster.get_or_insert_with(|| Roster::new(Deed::root_of(&signed))).admit(seq, at, &signed);
            }
        }
        roster.unwrap()
    }

    pub fn root(&self) -> Fingerprint {
        self.roster().root
    }

    pub fn hub_key(&self) -> SecretKey {
        SecretKey::read(&self.db().exactly_one::<String>("SELECT secret_key FROM hub", &[]).unwrap()).unwrap()
    }

    /// With its private key, both as DER.
    pub fn certificate(&self) -> (Vec<u8>, Vec<u8>) {
        self.db().exactly_one("SELECT certificate, certificate_key FROM hub", &[]).unwrap()
    }

    /// The texts of the sealed letters that a key opens, in the place of any of their readers.
    pub fn opened_by(&self, key: &SecretKey) -> Vec<String> {
        let root = self.root();
        let open = |(.., record): (Seq, Timestamp, Record)| {
            let Record::Letter(signed) = record else { return None };
            let Letter { id, body: Body::Sealed { readers, content }, .. } = signed.unverified().ok()? else {
                return None;
            };
            let context = [&root.0[..], &signed.signer.0, id.as_str().as_bytes()].concat();
            let opened = (0..=readers.len()).find_map(|place| content.open(place, key, &context).ok())?;
            Some(match wire::decode(&opened).unwrap() {
                Content::Mail(mail) => mail.text,
                other => format!("{other:?}"),
            })
        };
        self.records().into_iter().filter_map(open).collect()
    }

    fn file(&self) -> &PathBuf {
        let Location::File(path) = &self.0 else { panic!("only SQLite's store is edited") };
        path
    }

    /// Runs SQL on the store of a stopped hub.
    pub fn edit(&self, sql: &str, params: impl rusqlite::Params) {
        Connection::open(self.file()).unwrap().execute(sql, params).unwrap();
    }

    /// Adds an entry that every machine is shown, and that the hub's own roster leaves out.
    pub fn append(&self, record: &Record) {
        let sql = "INSERT INTO log (position, mesh, at, digest, hash, body, machine, audience, is_deed)
                   SELECT position + 1, mesh, at, digest, hash, ?1, machine, ?2, 0 FROM log
                   ORDER BY position DESC LIMIT 1";
        self.edit(sql, params![wire::encode(record), wire::encode(&Audience::All)]);
        self.rechain();
    }

    /// Makes every digest and hash fit the entries as they are now.
    pub fn rechain(&self) {
        let rows = self.db().all::<(i64, Timestamp, Vec<u8>)>("SELECT position, at, body FROM log ORDER BY 1", &[]);
        let mut cursor = Cursor::default();
        for (position, at, body) in rows.unwrap() {
            let digest = blake3::hash(&body).into();
            cursor = cursor.then(at, &digest);
            self.edit(
                "UPDATE log SET digest = ?2, hash = ?3 WHERE position = ?1",
                params![position, digest, cursor.hash],
            );
        }
    }
}

fn seq(position: i64) -> Seq {
    Seq(position & Seq::END.0)
}

/// Whether any file under a path holds this text.
pub fn holds(path: &Path, text: &str) -> bool {
    let mut grep = Command::new("/usr/bin/grep");
    let status = grep.env_clear().args(["--recursive", "--quiet", "--fixed-strings", text]).arg(path).status().unwrap();
    assert!(matches!(status.code(), Some(0 | 1)), "{} could not be searched", path.display());
    status.success()
}
