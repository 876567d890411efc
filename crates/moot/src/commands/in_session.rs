//! What moot does on the way to a session's program, with that program's environment. See
//! [`agentmoot_terminal::launch`].

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use agentmoot_host::Home;
use agentmoot_protocol::ops::launch::client_of;
use agentmoot_protocol::{Error, Result, wire};
use agentmoot_terminal::launch::{self, Launch};
use agentmoot_terminal::prompt::FirstPrompt;
use agentmoot_terminal::worktree;

use super::install::setup;

/// `None` if the arguments are an ordinary command's.
pub fn run(arguments: &[OsString]) -> Option<Result<ExitCode>> {
    Some(match arguments.get(1..)? {
        [flag, file] if flag == launch::FLAG => take_launch(file.as_ref()),
        [flag, branch] if flag == launch::OPEN_WORKTREE => open_worktree(&branch.to_string_lossy()),
        [flag, prompt, words @ ..] if flag == launch::PREPARE => {
            let mut words = words.iter().map(|word| word.to_string_lossy().into_owned());
            prepare(prompt.as_ref(), &words.next()?, &words.next()?, words.collect())
        }
        _ => return None,
    })
}

fn take_launch(file: &Path) -> Result<ExitCode> {
    let mut launch = Launch::take(file)?;
    // They would pass for those of the agent that spawned it.
    agentmoot_adapters::MARKS.iter().for_each(|name| launch.unset(name));
    replace_with(launch.enter())
}

fn open_worktree(branch: &str) -> Result<ExitCode> {
    let opened = Home::from_env().and_then(|home| worktree::open(&home, &super::worktrees::folder()?, branch));
    std::io::stdout().write_all(&wire::encode(&opened)).map_err(|cause| Error::io("answer the daemon", cause))?;
    Ok(ExitCode::SUCCESS)
}

fn prepare(prompt: &Path, conversation: &str, program: &str, mut arguments: Vec<String>) -> Result<ExitCode> {
    worktree::prepare(&Home::from_env()?, &super::worktrees::folder()?)?;
    let mut command = Command::new(program);
    if let Some(client) = client_of(program) {
        let (adapter, setup) = (agentmoot_adapters::named(client)?, setup(true)?);
        let wired = adapter.launch(&setup)?;
        command.args(wired.get_args()).envs(wired.get_envs().filter_map(|(name, value)| Some((name, value?))));
        if !conversation.is_empty() {
            let saved = Some(conversation).filter(|conversation| adapter.has_saved(&setup, conversation));
            arguments = adapter.grammar().resumed(arguments, saved);
        }
        if adapter.grammar().takes_prompt()
            && let Some(prompt) = FirstPrompt::take(prompt)?
        {
            arguments = adapter.grammar().prompted(arguments, &prompt);
        }
    }
    command.args(arguments);
    replace_with(command)
}

/// Returns only why it could not.
fn replace_with(mut command: Command) -> Result<ExitCode> {
    let cause = command.exec();
    Err(Error::io(format_args!("start {}", command.get_program().display()), cause))
}
