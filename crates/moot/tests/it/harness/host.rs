//! The process that stands for a client. moot takes whatever descends from an MCP server's parent
//! for that agent, so a server must not be the test's own child.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use agentmoot_host::Process;
use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::TempDir;

use super::Machine;
use super::run::Outcome;

/// A shell that runs what it is told to.
pub struct Host {
    shell: Child,
    pub process: Process,
    pub files: TempDir,
}

impl Host {
    pub fn start(machine: &Machine) -> Self {
        let files = tempfile::tempdir_in(machine.folder("hosts")).unwrap();
        let mut command = machine.command("sh");
        let shell = command.current_dir(&files).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { process: Process::find(shell.id()).unwrap(), shell, files }
    }

    /// Runs a child to its end.
    pub fn run(&self, command: &Command, input: &[u8]) -> Outcome {
        let file = |name| self.files.path().join(name);
        fs::write(file("stdin"), input).unwrap();
        let code = self.ask(&format!("{} <stdin >stdout 2>stderr; echo $?", script(command)));
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| fs::read_to_string(file(name)).unwrap());
        Outcome { code: Some(code), stdout, stderr }
    }

    /// Starts a child, and returns it with the pipes to its input and from its output.
    pub fn serve(&self, command: &Command) -> (Process, File, File) {
        let [input, output] = ["in", "out"].map(|name| self.files.path().join(name));
        for pipe in [&input, &output] {
            let _ = fs::remove_file(pipe);
            mkfifoat(CWD, pipe, Mode::RWXU).unwrap();
        }
        // The child cannot end before its pipes have been opened.
        let child = Process::find(self.ask(&format!("{} <in >out & echo $!", script(command))) as u32).unwrap();
        (child, File::create(input).unwrap(), File::open(output).unwrap())
    }

    /// Runs a line that ends by printing a number.
    fn ask(&self, line: &str) -> i32 {
        writeln!(self.shell.stdin.as_ref().unwrap(), "{line}").unwrap();
        let output = File::from(rustix::io::fcntl_dupfd_cloexec(self.shell.stdout.as_ref().unwrap(), 0).unwrap());
        BufReader::new(output).lines().next().expect("the host lives").unwrap().parse().unwrap()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.shell.kill().and_then(|()| self.shell.wait());
    }
}

/// The command as words for a shell. `env` becomes the program, so the shell is its parent.
fn script(command: &Command) -> String {
    let text = |word: &OsStr| word.to_str().unwrap().to_owned();
    let mut words = vec!["env".into(), "-iC".into(), text(command.get_current_dir().unwrap().as_ref())];
    words.extend(command.get_envs().filter_map(|(name, value)| Some(format!("{}={}", text(name), text(value?)))));
    words.extend([command.get_program()].into_iter().chain(command.get_args()).map(text));
    shlex::try_join(words.iter().map(String::as_str)).unwrap()
}
