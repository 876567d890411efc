//! tmux as a [`Multiplexer`]. A terminal is a session that is named by its id, with one pane.
//!
//! Its control mode would save a process a query. But a fault there crashes the server, and every session
//! with it, and a reader that falls behind stalls the program that it reads.

mod bell;
mod listing;
mod server;
mod sight;

use std::fs;
use std::path::{Path, PathBuf};

use agentmoot_host::Process;
use agentmoot_protocol::terminal::{Key, Screen, Size};
use agentmoot_protocol::{Code, Error, Id, Name, Result, limits};
use data_encoding::HEXLOWER;

pub(crate) use self::bell::{Bell, Knocker};
pub use self::server::Tmux;
use crate::launch::{self, Launch};
use crate::prompt::Input;
use crate::{Keeper, Multiplexer, Pane};

/// tmux's parser has a bounded stack for one command's arguments.
const BYTES_A_COMMAND: usize = 256;

impl Multiplexer for Tmux {
    fn open(&mut self, id: Id, name: &Name, label: &[u8], again: bool) -> Result<Process> {
        let [moot, file] =
            [&self.launcher, &self.launch_file(id)].map(|path| word(path.as_os_str().as_encoded_bytes()));
        let launcher = format!("{moot} {} {file}", launch::FLAG);
        let Size { columns, rows } = Size::USUAL;
        let start = match again {
            true => format!("respawn-pane -t ={id}: {launcher}"),
            false => format!("new-session -d -s {id} -x {columns} -y {rows} {launcher}"),
        };
        let label = HEXLOWER.encode(label);
        let said = self.start_and_run(&format!(
            "{start} ; set -t ={id}: @name {name} ; set -t ={id}: @label '{label}' ; display -p -t ={id}: '#{{pane_pid}}'\n"
        ))?;
        said.trim().parse().ok().and_then(Process::find).ok_or_else(|| {
            let _ = self.close(id);
            Code::Unavailable.error(
                format!("tmux could not start {}", self.launcher.display()),
                "If moot was moved, run `moot daemon stop` and try again.",
            )
        })
    }

    fn label(&mut self, id: Id) -> Result<Vec<u8>> {
        let said = self.run(&format!("show -qv -t ={id}: @label\n"))?;
        HEXLOWER.decode(said.trim().as_bytes()).map_err(Error::internal)
    }

    fn list(&mut self, arm: &[Id]) -> Result<Vec<Pane>> {
        if !self.has_server() {
            return Ok(Vec::new());
        }
        let script = arm.iter().map(|id| arming(*id)).collect::<String>() + listing::QUERY;
        match self.run(&script) {
            Err(_) if !self.has_server() => Ok(Vec::new()),
            said => listing::parse(&said?),
        }
    }

    fn screen(&mut self, id: Id) -> Result<Screen> {
        let format = "#{pane_width}x#{pane_height} #{cursor_flag} #{cursor_x} #{cursor_y}";
        let said =
            self.run(&format!("{}display -p -t ={id}: '{format}' ; capture-pane -peN -t ={id}:\n", arming(id)))?;
        listing::screen(&said).ok_or_else(|| Error::internal("tmux described a screen in an unknown way"))
    }

    fn capture(&mut self, id: Id, earlier: usize) -> Result<String> {
        self.run(&format!("capture-pane -pJ -S -{earlier} -t ={id}:\n"))
    }

    fn press(&mut self, id: Id, stroke: Id, bytes: &[u8], keys: &[Key]) -> Result<()> {
        let hex = |chunk: &[u8]| chunk.iter().map(|byte| format!(" {byte:x}")).collect::<String>();
        let text = bytes.chunks(BYTES_A_COMMAND).map(|chunk| format!("send-keys -H -t ={id}:{}\n", hex(chunk)));
        let keys = keys.iter().map(|key| format!("send-keys -t ={id}: '{key}'\n"));
        self.once(id, stroke, &text.chain(keys).collect::<String>())
    }

    fn hold(&mut self, id: Id, size: Option<Size>) -> Result<()> {
        let Size { columns, rows } = size.unwrap_or(Size::USUAL);
        let release = if size.is_none() { format!(" ; set -wu -t ={id}: window-size") } else { String::new() };
        self.run(&format!("resize-window -t ={id}: -x {columns} -y {rows}{release}\n")).map(drop)
    }

    fn close(&mut self, id: Id) -> Result<()> {
        let _ = fs::remove_file(self.launch_file(id));
        match self.has_server().then(|| self.run(&format!("kill-session -t ={id}:\n"))) {
            Some(Err(error)) if error.code != Code::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    fn is_alive(&self, process: Process) -> bool {
        process.is_alive()
    }

    fn is_line_buffered(&self, pane: &Pane) -> bool {
        matches!(sight::input(&pane.device), Some(Input::Lines { .. }))
    }
}

impl Tmux {
    /// The terminal remembers the latest strokes, so that a retry after a crash types nothing twice.
    fn once(&mut self, id: Id, stroke: Id, typing: &str) -> Result<()> {
        let script = format!(
            "if -F -t ={id}: '#{{m:*{stroke}*,#{{@strokes}}}}' '' {{\n\
             set -F -t ={id}: @strokes '{stroke}#{{=1024:@strokes}}'\ncopy-mode -q -t ={id}:\n{typing}}}\n"
        );
        self.run(&script).map(drop)
    }

    fn launch_file(&self, id: Id) -> PathBuf {
        self.folder.join(format!("{id}.launch"))
    }

    /// Deletes the launches that a crash has left behind, since they hold their callers' keys.
    pub(crate) fn sweep(&self) {
        let is_old = |file: &Path| {
            let age = file.metadata().and_then(|file| file.modified()).ok().and_then(|at| at.elapsed().ok());
            age.is_some_and(|age| age > limits::TERMINAL_CALL.into())
        };
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let left = files
            .filter(|file| file.extension().is_some_and(|end| end == "draft" || (end == "launch" && is_old(file))));
        left.for_each(|file| drop(fs::remove_file(file)));
    }
}

impl Keeper {
    /// Starts a command, unless terminal `id` is running. `started` hears of its process before the command runs.
    pub fn start(&mut self, id: Id, name: &Name, label: &[u8], launch: &Launch, started: impl FnOnce(Result<Process>)) {
        let file = self.multiplexer.launch_file(id);
        let draft = file.with_extension("draft");
        let ready = self.multiplexer.prepare(launch.tmux_path.as_deref()).and_then(|()| launch.write(&draft));
        let opened = ready.and_then(|()| self.open(id, name, label));
        let is_waiting = opened.as_ref().is_ok_and(|(_, is_new)| *is_new);
        started(opened.map(|(process, _)| process));
        // If this fails the launcher gives up, and says so in its terminal.
        let _ = if is_waiting { fs::rename(draft, file) } else { fs::remove_file(draft) };
    }
}

/// It does nothing for a session that is gone, which would fail the script.
fn arming(id: Id) -> String {
    format!(
        "if -F -t ={id}: '#{{==:#{{session_name}} #{{session_attached}},{id} 0}}' \
         {{ kill-session -C -t ={id}: ; set -w -t ={id}: monitor-activity on }}\n"
    )
}

/// Any text as one word of a script.
fn word(text: &[u8]) -> String {
    let escaped = text.iter().map(|byte| format!("\\{byte:03o}"));
    format!("\"{}\"", escaped.collect::<String>())
}
