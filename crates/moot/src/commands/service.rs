//! `daemon install` and `daemon uninstall`: a user unit that starts the daemon at login.

use std::fs;
use std::path::PathBuf;

use agentmoot_adapters::{Intent, Part, SIGNATURE, Setup, apply};
use agentmoot_protocol::ops::daemon::{DaemonInstall, DaemonUninstall, Manager};
use agentmoot_protocol::ops::setup::{Action, Changes};
use agentmoot_protocol::{Error, Result};

use super::Context;
use super::install::setup;

pub fn install(_: &Context, op: DaemonInstall) -> Result<Changes> {
    let (setup, manager) = (
        setup(true)?,
        op.manager.unwrap_or(if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd }),
    );
    let changes = apply(&[unit(&setup, manager)], Intent::Install, false)?;
    // This link is all that `systemctl --user enable` makes, and it needs no running manager.
    let link = enabling_link(&setup);
    if manager == Manager::Systemd && !link.is_symlink() {
        let made = link
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| std::os::unix::fs::symlink("../moot.service", &link));
        made.map_err(|cause| Error::io(format_args!("create {}", link.display()), cause))?;
    }
    Ok(Changes {
        changes,
        next: vec!["The daemon starts at your next login; until then, on first use.".into()],
        ..Changes::default()
    })
}

pub fn uninstall(_: &Context, _: DaemonUninstall) -> Result<Changes> {
    let setup = setup(true)?;
    let mut changes = apply(&[unit(&setup, Manager::Systemd), unit(&setup, Manager::Launchd)], Intent::Remove, false)?;
    changes.retain(|change| change.action != Action::Unchanged);
    if !enabling_link(&setup).exists() {
        let _ = fs::remove_file(enabling_link(&setup));
    }
    let next =
        if changes.is_empty() { "There was no unit to remove." } else { "The daemon starts on first use again." };
    Ok(Changes { changes, next: vec![next.into()], ..Changes::default() })
}

fn enabling_link(setup: &Setup) -> PathBuf {
    setup.user_home.join(".config/systemd/user/default.target.wants/moot.service")
}

fn unit(setup: &Setup, manager: Manager) -> (&'static str, Part) {
    let (name, path, text) = match manager {
        Manager::Systemd => ("systemd", ".config/systemd/user/moot.service", systemd(setup)),
        Manager::Launchd => ("launchd", "Library/LaunchAgents/moot.daemon.plist", launchd(setup)),
    };
    (name, Part::own_file(setup.user_home.join(path), "user unit", text))
}

fn systemd(setup: &Setup) -> String {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('\n', "\\n"))
    };
    let home = setup.moot_home.as_ref().map(|home| format!("Environment={}\n", quoted(&format!("MOOT_HOME={home}"))));
    format!(
        "# {SIGNATURE}; `moot daemon uninstall` removes it.\n\
         [Unit]\nDescription=moot daemon\n\n\
         [Service]\nExecStart={} daemon run\n{}Restart=on-abnormal\n\
         # Sessions outlive the daemon.\nKillMode=process\n\n\
         [Install]\nWantedBy=default.target\n",
        quoted(&setup.program),
        home.unwrap_or_default(),
    )
}

fn launchd(setup: &Setup) -> String {
    let string = |text: &str| format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;"));
    let home = setup
        .moot_home
        .as_ref()
        .map(|home| format!("  <key>EnvironmentVariables</key><dict><key>MOOT_HOME</key>{}</dict>\n", string(home)));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!-- {SIGNATURE}; `moot daemon uninstall` removes it. -->\n\
         <plist version=\"1.0\"><dict>\n  <key>Label</key><string>moot.daemon</string>\n  \
         <key>ProgramArguments</key><array>{}</array>\n{}  <key>RunAtLoad</key><true/>\n  \
         <key>KeepAlive</key><dict><key>Crashed</key><true/></dict>\n</dict></plist>\n",
        [&setup.program, "daemon", "run"].map(string).concat(),
        home.unwrap_or_default(),
    )
}
