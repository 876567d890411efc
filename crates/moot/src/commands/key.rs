//! `key`: showing this machine's key, backing it up and restoring it.

use std::io::{self, IsTerminal};
use std::path::Path;

use agentmoot_crypto::{Fingerprint, Sealed, SecretKey, Signed, backup};
use agentmoot_daemon::machine_key;
use agentmoot_host::{Home, file};
use agentmoot_protocol::catalogue::Input;
use agentmoot_protocol::ops::daemon::DaemonStop;
use agentmoot_protocol::ops::members::{MachineList, Machines};
use agentmoot_protocol::ops::teams::{Key, KeyShown, MeshList, Register};
use agentmoot_protocol::{Code, Error, Id, Result, Timestamp, wire};

use super::Context;

/// Argon2 slows a guess, but cannot save a passphrase that is among the first few tried.
const SHORTEST_PASSPHRASE: usize = 8;

pub fn key(context: &Context, op: Key) -> Result<KeyShown> {
    let home = Home::from_env()?;
    let done = match (op.backup, op.restore) {
        (Some(path), _) => back_up(context, &home, &path)?,
        (_, Some(path)) => restore(context, &home, &path)?,
        _ => Vec::new(),
    };
    Ok(KeyShown { key: machine_key(&home)?.public().to_string(), done })
}

/// The backup holds the key, and then the address of each team on a line of its own.
fn back_up(context: &Context, home: &Home, path: &Path) -> Result<Vec<String>> {
    let (mut text, mut client) = (machine_key(home)?.reveal(), context.client()?);
    for team in client.call(&MeshList {})?.meshes.into_iter().filter(|mesh| mesh.user.is_some()) {
        let input = Input { mesh: Some(team.name.parse()?), ..Input::of(&MachineList {})? };
        let machines: Machines = wire::decode(&client.call_encoded(&input, Id::fresh(Timestamp::now()))?)?;
        text.push_str(&(machines.url + "\n"));
    }
    let passphrase = ask("Passphrase for the backup: ")?;
    if passphrase.chars().count() < SHORTEST_PASSPHRASE {
        let problem = format!("the passphrase has fewer than {SHORTEST_PASSPHRASE} characters");
        return Err(Code::InvalidInput.error(problem, "Use several words."));
    }
    if io::stdin().is_terminal() && ask("Once more: ")? != passphrase {
        return Err(Code::InvalidInput.error("the two passphrases differ", "Try again."));
    }
    if !file::create(path, &backup::lock(&text, &passphrase)?)? {
        return Err(Code::Conflict.error(format!("{} exists already", path.display()), "Name a new file."));
    }
    Ok(vec![format!("Saved to {}. It holds no mail and no levels.", path.display())])
}

fn restore(context: &Context, home: &Home, path: &Path) -> Result<Vec<String>> {
    let missing = || Code::NotFound.error(format!("there is no file {}", path.display()), "Give the backup's path.");
    let text = backup::unlock(&file::read(path)?.ok_or_else(missing)?, &ask("Passphrase of the backup: ")?)?;
    let mut lines = text.lines();
    let key = lines.next().and_then(SecretKey::read).ok_or_else(|| Error::internal("the backup holds no key"))?;
    let meshes = context.client()?.call(&MeshList {})?.meshes;
    let is_another = machine_key(home).is_ok_and(|old| old.public() != key.public());
    if let Some(team) = meshes.iter().find(|mesh| is_another && mesh.user.is_some()) {
        let problem = format!("this machine is in {} with another key, which would be lost", team.name);
        return Err(Code::Conflict.error(problem, format!("Run `moot mesh leave {}` first.", team.name)));
    }
    // A running daemon would go on with the key that it has.
    super::daemon::stop(context, DaemonStop {})?;
    file::replace(&home.key(), &key.reveal())?;
    let rejoin = |address: &str| {
        let op = Register { address: address.into(), user: None, machine: None };
        match context.client().and_then(|mut client| client.call(&op)) {
            Ok(team) => format!(
                "Back in {0} as {1}/{2}. `moot mesh use {0}` binds a project.",
                team.mesh, team.user, team.machine
            ),
            Err(error) => format!("Not back in a team: {error} To try again: moot register '{address}'"),
        }
    };
    Ok(["Restored. Do not run the old machine with this key as well.".into()]
        .into_iter()
        .chain(lines.map(rejoin))
        .collect())
}

fn ask(prompt: &str) -> Result<String> {
    let read = match io::stdin().is_terminal() {
        true => rpassword::prompt_password(prompt),
        false => io::stdin().lines().next().unwrap_or(Ok(String::new())),
    };
    read.map_err(|cause| Error::io("read the passphrase", cause))
}

/// Signs, verifies, seals and opens with this machine's key.
pub fn exercise(home: &Home) -> Result<String> {
    let (key, scope) = (machine_key(home)?, Fingerprint::default());
    Signed::new(&key, scope, &agentmoot_team::Admission { machine: key.public() }).verify(scope)?;
    Sealed::new(&SecretKey::generate(), [key.public()], b"", b"doctor")?.open(0, &key, b"")?;
    Ok(format!("{} signs, verifies, seals and opens", key.public()))
}
