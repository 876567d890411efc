//! A notification on the person's desktop.

use std::io;
use std::process::{Command, Stdio};

use uzers::os::unix::UserExt;

use crate::Home;

/// Names the desktop's session bus. A daemon keeps it when it detaches.
pub const BUS: &str = "DBUS_SESSION_BUS_ADDRESS";

/// Runs `program`, or else the system's own, with a title and a body. It does not wait for it.
pub fn notify(home: &Home, program: Option<&str>, body: &str) -> io::Result<()> {
    let mut command = match program {
        Some(program) => Command::new(program),
        None if cfg!(target_os = "macos") => {
            let mut script = Command::new("osascript");
            script.args([
                "-e",
                "on run {title, body}",
                "-e",
                "display notification body with title title",
                "-e",
                "end run",
            ]);
            script
        }
        None => Command::new("notify-send"),
    };
    // Some clients strip the variable from the server that starts the daemon. A scratch home has no desktop.
    let account = uzers::get_user_by_uid(crate::user_id());
    if std::env::var_os(BUS).is_none() && account.is_some_and(|account| home.variable() == ("HOME", account.home_dir()))
    {
        command.env(BUS, format!("unix:path=/run/user/{}/bus", crate::user_id()));
    }
    let mut child =
        command.args(["moot", body]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    std::thread::Builder::new().name("notify".into()).spawn(move || child.wait()).map(drop)
}
