//! From the operator's flags to a hub that listens, and back down.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use agentmoot_host::file;
use agentmoot_hub::Location;
use agentmoot_protocol::ops::serve::{Serve, Serving};
use agentmoot_protocol::{Code, Error, Name, Result, limits};
use agentmoot_team::{HubAddress, Invitation, Terms};
use tokio::net::TcpSocket;
use tokio::signal::unix::{SignalKind, signal};

use crate::archive::Archive;
use crate::identity::{Certificate, founding_secret};
use crate::net::{self, Hub};
use crate::rules::Rules;
use crate::{address, writer};

/// Serves until the future that `stop` makes is done, and then drains. `started` is called once the port
/// is open. It takes over this process's log output and file mode mask.
pub fn serve<F: Future>(
    op: &Serve,
    mesh: Name,
    folder: &Path,
    stop: impl FnOnce() -> Result<F>,
    started: impl FnOnce(Serving),
) -> Result<()> {
    let rules = Rules::of(op, mesh.clone())?;
    let mut urls = op.public_url.iter().map(|url| HubAddress::plain_url(url)).collect::<Result<Vec<_>>>()?;
    let given = op.tls_cert.as_ref().zip(op.tls_key.as_ref());
    let given = given.map(|(chain, key)| Certificate::read(chain, key)).transpose()?;

    agentmoot_host::keep_files_private();
    agentmoot_host::allow_many_files();
    let _ = tracing_subscriber::fmt().with_target(false).log_internal_errors(false).with_writer(io::stderr).try_init();
    let _lock = take_folder(folder)?;
    let (socket, bound) = bind(op.bind).map_err(|cause| cannot_listen(op.bind, &cause))?;
    if urls.is_empty() {
        urls.push(own_url(bound, given.as_ref())?);
    }
    let location = op.database_url.clone().map_or_else(|| Location::File(folder.join("hub.db")), Location::Postgres);
    let (writer, identity, root) = writer::spawn(location.clone(), rules.clone())?;
    let archive = Archive::spawn(&location)?;

    let certificate = (given.is_none() && !op.plain).then(|| identity.self_signed.pin());
    let tls = (!op.plain).then(|| given.unwrap_or(identity.self_signed).acceptor()).transpose()?;
    let fingerprint = HubAddress::identity_of(identity.key.public());
    let addresses: Vec<_> =
        urls.into_iter().map(|url| HubAddress { url, identity: fingerprint, certificate }).collect();
    let terms = if root.is_none() { rules.terms } else { Terms::default() };
    let link = |secret| Invitation {
        secret,
        terms: terms.clone(),
        ..Invitation::to(addresses[0].clone(), mesh.clone(), root)
    };
    let invite = root.is_none().then(|| link(Some(founding_secret(&identity.key, &mesh))).to_string());
    if let (Some(path), Some(invite)) = (&op.invite_file, &invite) {
        write_invite(path, invite)?;
    }
    let serving = Serving {
        url: addresses[0].url.clone(),
        is_guessed: op.public_url.is_empty() && bound.ip().is_unspecified(),
        address: link(None).to_string(),
        invite,
        bind: bound.to_string(),
        mesh,
        data_dir: folder.display().to_string(),
    };
    let hub = Hub::new(identity.key, addresses.iter().map(HubAddress::via).collect(), tls, writer, archive);

    // The writer needs a core of its own.
    let workers = std::thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build();
    let runtime = runtime.map_err(|cause| Error::io("start the hub's threads", cause))?;
    runtime.block_on(async {
        let stop = stop()?;
        let listener = socket.listen(limits::BACKLOG).map_err(|cause| cannot_listen(bound, &cause))?;
        started(serving);
        net::run(Arc::new(hub), listener, stop).await;
        Ok(())
    })
}

/// SIGTERM or SIGINT, as the `stop` of [`serve`].
pub fn termination() -> Result<impl Future> {
    let catch = |kind| signal(kind).map_err(|cause| Error::io("catch signals", cause));
    // Once caught, it no longer kills: the write fails, as on a full disk.
    let _ = catch(SignalKind::from_raw(agentmoot_host::FILE_TOO_LARGE))?;
    let (mut terminate, mut interrupt) = (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn take_folder(folder: &Path) -> Result<File> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.map_err(|cause| Error::io(format_args!("create {}", folder.display()), cause))?;
    let lock = file::open_lock(&folder.join("hub.lock"))?;
    lock.try_lock().map_err(|_| {
        Code::Conflict
            .error(format!("another hub is using {}", folder.display()), "Stop it, or give another --data-dir.")
    })?;
    Ok(lock)
}

/// Takes the port, which refuses connections until it is listened on.
fn bind(address: SocketAddr) -> io::Result<(TcpSocket, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.local_addr().map(|bound| (socket, bound))
}

fn cannot_listen(address: SocketAddr, cause: &io::Error) -> Error {
    Code::Io.error(format!("could not listen on {address}: {cause}"), "Give another address or port with --bind.")
}

fn own_url(bound: SocketAddr, certificate: Option<&Certificate>) -> Result<String> {
    let address = address::reachable(bound);
    if certificate.is_some_and(|certificate| !certificate.is_for(&address.ip().to_string())) {
        return Err(Code::Usage.error(
            format!("the certificate is not for {}", address.ip()),
            "Give the URL that it is for with --public-url.",
        ));
    }
    HubAddress::plain_url(&format!("https://{address}"))
}

fn write_invite(path: &Path, invite: &str) -> Result<()> {
    let failed = |cause| Error::io(format_args!("write {}", path.display()), cause);
    match path.metadata() {
        // The new file takes the old one's mode.
        Ok(old) if old.is_file() => fs::set_permissions(path, Permissions::from_mode(0o600)).map_err(failed)?,
        Ok(_) => {
            let problem = format!("{} is not a regular file", path.display());
            return Err(Code::InvalidInput.error(problem, "Give --invite-file the path of a file."));
        }
        Err(_) => {}
    }
    file::replace(&std::path::absolute(path).map_err(failed)?, &format!("{invite}\n"))
}
