//! Asks tmux about its panes, and reads its answers. No field of them is text that a program chose.

use std::collections::HashMap;

use agentmoot_host::Process;
use agentmoot_protocol::terminal::{Exit, Screen, Size};
use agentmoot_protocol::{Code, Id, Result, Timestamp};

use crate::{Foreground, Pane};

/// tmux can miss the end of a child, and then has no status for it until another ends. `run-shell` sees to that.
pub const QUERY: &str = "\
    list-clients -F 'client #{client_width} #{client_height} #{session_name}'\n\
    list-panes -a -f '#{@name}' -F 'pane #{pane_pid} #{pane_dead} #{pane_dead_status} #{pane_dead_signal} \
    #{window_activity} #{cursor_x} #{monitor-activity} #{window_width}x#{window_height} #{window-size} #{pane_tty} \
    #{session_name}'\n\
    if -F '#{m:*11*,#{S:#{pane_dead}#{==:#{pane_dead_status}#{pane_dead_signal},} }}' { run-shell -b true }\n\
    display -p end\n";

/// Sessions that moot did not make are left out. A listing that is cut short is an error, not a shorter list.
pub fn parse(said: &str) -> Result<Vec<Pane>> {
    let garbled = || Code::Unavailable.error("tmux gave a listing that cannot be read", "`moot doctor` checks tmux.");
    let (mut attached, mut panes) = (HashMap::<&str, Size>::new(), Vec::<Pane>::new());
    for line in said.strip_suffix("end\n").ok_or_else(garbled)?.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["client", columns, rows, session] => {
                // The status line takes a row.
                let rows = rows.parse().map_or(u16::MAX, |rows: u16| rows.saturating_sub(1));
                let room = Size::new(columns.parse().unwrap_or(u16::MAX), rows);
                attached.entry(session).and_modify(|least| *least = least.within(room)).or_insert(room);
            }
            ["pane", pid, dead, code, signal, output_at, column, armed, size, sizing, device, session] => {
                let is_new = |id: &Id| id.as_str() == session && panes.last().is_none_or(|last| last.id != *id);
                let Some(id) = session.parse().ok().filter(is_new) else { continue };
                let exit = code.parse().map(Exit::Code).ok().or_else(|| signal_number(signal).map(Exit::Signal));
                // Once tmux has the status, the id may be another process's.
                let process = pid.parse().ok().filter(|_| exit.is_none()).and_then(Process::find);
                panes.push(Pane {
                    id,
                    process,
                    // Until the pane is dead, there is output still to read.
                    exit: exit.filter(|_| dead == "1"),
                    foreground: process.map(Foreground::beside),
                    output_at: Timestamp(output_at.parse::<i64>().map_err(|_| garbled())? * 1000),
                    is_mid_line: column != "0",
                    is_armed: armed == "1",
                    size: size.parse().map_err(|_| garbled())?,
                    is_held: sizing == "manual",
                    attached: attached.get(session).copied(),
                    device: device.into(),
                });
            }
            _ => {}
        }
    }
    Ok(panes)
}

/// Where the C library names signals, tmux does too.
fn signal_number(signal: &str) -> Option<i32> {
    let names = "hup int quit ill trap abrt bus fpe kill usr1 segv usr2 pipe alrm term".split(' ');
    let named = || (1..).zip(names).find(|(_, name)| name.eq_ignore_ascii_case(signal)).map_or(0, |(number, _)| number);
    (!signal.is_empty()).then(|| signal.parse().unwrap_or_else(|_| named()))
}

/// A line with the size and the cursor, and then the rows.
pub fn screen(said: &str) -> Option<Screen> {
    let mut lines = said.lines();
    let [size, shows, column, row] = lines.next()?.split(' ').collect::<Vec<_>>()[..] else { return None };
    let caret = (column.parse().ok()?, row.parse().ok()?);
    let (size, lines) = (size.parse().ok()?, lines.map(Into::into).collect());
    Some(Screen { size, lines, caret: (shows == "1").then_some(caret) }.vetted())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_that_is_cut_short_is_no_listing() {
        let pane = "pane 1 1 3  1700000000 0 0 120x40 smallest /dev/pts/4 0123456789abcdef\n";
        assert_eq!(parse(&format!("{pane}end\n")).unwrap()[0].exit, Some(Exit::Code(3)));
        assert!(parse(pane).is_err() && parse("").is_err());
    }
}
