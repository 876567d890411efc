//! A close look at one terminal, and pasting into it.

use agentmoot_host::Process;
use agentmoot_protocol::{Error, Id, Result};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::termios::{LocalModes, SpecialCodeIndex, tcgetattr};

use super::{Tmux, word};
use crate::Foreground;
use crate::prompt::{Input, REPRINT, Sight};

impl Tmux {
    pub(crate) fn sight(&mut self, id: Id) -> Result<Sight> {
        let format = "#{cursor_x} #{cursor_y} #{cursor_flag} #{pane_in_mode} #{pane_pid} #{pane_tty}";
        let said = self.run(&format!("display -p -t ={id}: '{format}' ; capture-pane -p -t ={id}:\n"))?;
        parse(&said).ok_or_else(|| Error::internal("its program has ended"))
    }

    /// As a terminal pastes: in brackets if the program has asked for them. Once for each `stroke`.
    pub(crate) fn paste(&mut self, id: Id, stroke: Id, bytes: &[u8]) -> Result<()> {
        let text = word(bytes);
        self.once(id, stroke, &format!("set-buffer -b {id} -- {text}\npaste-buffer -dpr -b {id} -t ={id}:\n"))
    }
}

fn parse(said: &str) -> Option<Sight> {
    let mut lines = said.lines();
    let [column, row, shows, modes, pid, device] = Vec::from_iter(lines.next()?.split(' ')).try_into().ok()?;
    let Foreground { name, is_shell, .. } = Foreground::beside(Process::find(pid.parse().ok()?)?);
    Some(Sight {
        rows: lines.map(Into::into).collect(),
        column: column.parse().ok()?,
        row: row.parse().ok()?,
        shows_cursor: shows == "1",
        is_scrolled: modes != "0",
        input: input(device.as_ref())?,
        program: name,
        is_shell,
    })
}

pub(super) fn input(device: &std::path::Path) -> Option<Input> {
    let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let terminal = rustix::fs::open(device, flags, Mode::empty()).ok()?;
    let settings = tcgetattr(&terminal).ok()?;
    let modes = settings.local_modes;
    if !modes.contains(LocalModes::ICANON) {
        return Some(Input::Keys);
    }
    // A read of nothing takes nothing, and Linux turns it away only while another is waiting.
    let is_read = rustix::io::read(&terminal, &mut [0u8; 0]) == Err(Errno::AGAIN);
    let echoes = modes.contains(LocalModes::ECHO | LocalModes::ECHOCTL | LocalModes::IEXTEN)
        && settings.special_codes[SpecialCodeIndex::VREPRINT] == REPRINT;
    Some(Input::Lines { is_read, echoes })
}
