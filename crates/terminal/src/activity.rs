//! Guesses what a program is doing from its output alone.

use agentmoot_host::Process;
use agentmoot_protocol::terminal::SessionActivity;
use agentmoot_protocol::{Timestamp, limits};

use crate::{Foreground, Pane};

/// A quiet program that has left its cursor behind some text has asked a question, unless that text is
/// a shell's prompt.
pub fn of(pane: &Pane, now: Timestamp) -> SessionActivity {
    let is_at_prompt = pane.foreground.as_ref().is_some_and(|foreground| foreground.is_shell);
    // Output from the far future was before the clock was set back.
    if now - pane.output_at < limits::QUIET && pane.output_at - now < limits::QUIET {
        SessionActivity::Active
    } else if pane.is_mid_line && !is_at_prompt {
        SessionActivity::Waiting
    } else {
        SessionActivity::Idle
    }
}

impl Foreground {
    /// In the terminal of `process`.
    pub(crate) fn beside(process: Process) -> Self {
        let leader = process.foreground().unwrap_or(process);
        let name = leader.name();
        let folder = leader.folder().map(|folder| folder.to_string_lossy().into());
        Self { is_shell: is_shell(&name, || leader.arguments()), name, folder }
    }
}

/// Whether the terminal of `process` is with a shell, or with a job that one has started there.
pub fn is_under_shell(process: Process) -> bool {
    let above = Process::lineage(process.foreground().unwrap_or(process).pid);
    let mut inside = above.into_iter().take_while(|one| *one != process).chain([process]);
    inside.any(|one| is_shell(&one.name(), || one.arguments()))
}

/// Whether a program with these arguments is a shell that reads commands from its terminal.
pub fn is_shell(name: &str, arguments: impl FnOnce() -> Vec<String>) -> bool {
    let is_option = |word: &String| word.starts_with("--") || (word.starts_with('-') && !word.contains('c'));
    let takes_value = |option: &String| ["--rcfile", "--init-file", "-o", "-O"].contains(&option.as_str());
    let has_no_script = |words: Vec<String>| {
        words.iter().enumerate().all(|(place, word)| is_option(word) || words[..place].last().is_some_and(takes_value))
    };
    ["sh", "bash", "dash", "ash", "zsh", "fish", "ksh", "mksh", "csh", "tcsh", "nu", "elvish", "xonsh", "pwsh"]
        .contains(&name)
        && has_no_script(arguments())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_that_runs_a_script_is_at_no_prompt() {
        let check = |name, words: &[&str]| is_shell(name, || words.iter().map(|word| word.to_string()).collect());
        assert!(check("bash", &[]) && check("bash", &["--norc", "-li"]) && check("bash", &["--rcfile", "mine"]));
        assert!(!check("bash", &["-lc", "read x"]) && !check("sh", &["build.sh"]) && !check("python3", &[]));
    }
}
