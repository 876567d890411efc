//! The thread that owns the store and every mesh. It works in rounds: it takes the frames that wait,
//! commits the submissions of each mesh together, and then does one step of its chores.

mod chores;
mod door;
mod queue;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use agentmoot_crypto::{PublicKey, SecretKey};
use agentmoot_hub::{Db, Location};
use agentmoot_protocol::{Code, Name, Result, limits};
use agentmoot_team::link::{Down, Up};

use self::chores::Chores;
use self::queue::Job;
pub use self::queue::{Queue, spawn};
use crate::MIGRATIONS;
use crate::identity::{Identity, founding_secret};
use crate::link::Link;
use crate::mesh::{Mesh, Submission, not_in_mesh};
use crate::rules::{Rules, is_passing};

struct Writer {
    db: Rc<Db>,
    rules: Rules,
    /// The key that admits the first mesh's owner.
    founding: PublicKey,
    meshes: BTreeMap<Name, Mesh>,
    /// What waits for the next commit of each mesh.
    waiting: HashMap<Name, Waiting>,
}

#[derive(Default)]
struct Waiting {
    submissions: Vec<Submission>,
    /// They may speak of what was submitted before them.
    notes: Vec<(Arc<Link>, Up)>,
}

impl Writer {
    fn open(location: &Location, rules: Rules) -> Result<(Self, Identity)> {
        let db = Rc::new(Db::open(location, &MIGRATIONS)?);
        let identity = Identity::load(&db)?;
        let mut names = agentmoot_hub::Mesh::names(&db)?;
        if !names.contains(&rules.first) {
            names.push(rules.first.clone());
        }
        let meshes = names.into_iter().map(|name| Mesh::open(&db, &name).map(|mesh| (name, mesh)));
        let meshes = meshes.collect::<Result<_>>()?;
        let founding = SecretKey::from_secret(&founding_secret(&identity.key, &rules.first)).public();
        Ok((Self { db, rules, founding, meshes, waiting: HashMap::new() }, identity))
    }

    fn run(mut self, jobs: &Receiver<Job>, mut chores: Chores) {
        let mut is_stopping = false;
        while !is_stopping {
            let first = jobs.recv_timeout(chores.pause());
            is_stopping = matches!(first, Err(RecvTimeoutError::Disconnected));
            let (mut receipts, mut shares) = (Vec::new(), HashMap::<_, usize>::new());
            for job in first.into_iter().chain(jobs.try_iter()).take(limits::GROUP) {
                match job {
                    Job::Frame(link, frame, receipt) => {
                        receipts.push(receipt);
                        self.take(&link, *frame).unwrap_or_else(|error| link.refuse(error));
                        if *shares.entry(link.key).and_modify(|share| *share += 1).or_insert(1) == limits::LINK_SHARE {
                            break;
                        }
                    }
                    Job::Closed(link) => self.close(&link),
                    Job::Stop => is_stopping = true,
                }
            }
            self.commit_all();
            drop(receipts);
            chores.step(&mut self);
        }
        for mesh in self.meshes.values_mut() {
            let _ = mesh.save_acks();
        }
    }

    /// An error ends the connection.
    fn take(&mut self, link: &Arc<Link>, frame: Up) -> Result<()> {
        match frame {
            Up::Hello { .. } | Up::Login(_) => {
                return Err(Code::InvalidInput.error("this connection has logged in already", "Open another."));
            }
            Up::Knock { mesh } => link.answer(&self.door(link, &mesh)),
            Up::Enter { mesh, deed, admission } => {
                self.commit(&mesh);
                self.enter(link, &mesh, deed, admission)?;
                link.answer(&self.door(link, &mesh));
            }
            Up::Follow { mesh, after } => {
                self.commit(&mesh);
                let found = self.meshes.get_mut(&mesh).ok_or_else(not_in_mesh);
                match found.and_then(|found| found.follow(link, after, &self.rules.terms)) {
                    Err(error) if !is_passing(&error) => {
                        link.restart(&mesh, &Down::Ended { mesh: mesh.clone(), error })
                    }
                    outcome => outcome?,
                }
            }
            Up::Submit { mesh, attempt, id, record } => {
                let submission = Submission { link: link.clone(), attempt, id, record };
                self.waiting.entry(mesh).or_default().submissions.push(submission);
            }
            Up::Ack { mesh, through } => {
                self.meshes.get_mut(&mesh).into_iter().for_each(|mesh| mesh.ack(link, through))
            }
            Up::Announce { ref mesh, .. } | Up::Relay { ref mesh, .. } => {
                self.waiting.entry(mesh.clone()).or_default().notes.push((link.clone(), frame));
            }
        }
        Ok(())
    }

    fn close(&mut self, link: &Arc<Link>) {
        let names = link.meshes.borrow().clone();
        for name in names {
            self.commit(&name);
            self.meshes.entry(name).and_modify(|mesh| mesh.leave(link));
        }
    }

    fn commit_all(&mut self) {
        let names: Vec<_> = self.waiting.keys().cloned().collect();
        names.iter().for_each(|name| self.commit(name));
    }

    fn commit(&mut self, name: &Name) {
        let Some((waiting, mesh)) = self.waiting.remove(name).zip(self.meshes.get_mut(name)) else { return };
        mesh.submit(waiting.submissions, self.rules.preset);
        for (link, frame) in waiting.notes {
            let outcome = match frame {
                Up::Announce { note, .. } => mesh.announce(&link, note, self.rules.preset),
                Up::Relay { to, id, note, .. } => mesh.relay(&link, to, id, note, self.rules.preset),
                _ => unreachable!("no other frame is a note"),
            };
            outcome.unwrap_or_else(|error| link.refuse(error));
        }
    }
}
