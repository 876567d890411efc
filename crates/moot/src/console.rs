//! Standard output and standard error, as text or as JSON.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use agentmoot_protocol::catalogue::{self, Entry};
use agentmoot_protocol::render::{Page, Reader, Render};
use agentmoot_protocol::{Code, Error, Result, Timestamp, quote};
use serde::Serialize;

pub struct Console {
    pub json: bool,
}

impl Console {
    /// It looks for `--json` itself, so that a command line that does not parse is answered in kind.
    pub fn new(arguments: &[OsString]) -> Self {
        Self { json: arguments.iter().take_while(|argument| *argument != "--").any(|argument| argument == "--json") }
    }

    pub fn reader(&self) -> Reader {
        if self.json { Reader::Program } else { Reader::Person }
    }

    /// Prints an answer from the daemon, and returns whether anybody can have seen it.
    pub fn show(&self, entry: &Entry, output: &[u8], reader: Reader) -> Result<bool> {
        let mut page = Page::new(reader, Timestamp::now());
        if self.json {
            page.line((entry.to_json)(output)?);
        } else {
            (entry.render)(output, &mut page)?;
        }
        self.write(page).map(|()| !agentmoot_host::stdout_is_closed())
    }

    pub fn print(&self, output: &(impl Serialize + Render)) -> Result<()> {
        let mut page = Page::new(Reader::Person, Timestamp::now());
        if self.json {
            page.line(catalogue::to_json(output));
        } else {
            output.render(&mut page);
        }
        self.write(page)
    }

    fn write(&self, page: Page) -> Result<()> {
        let (text, mut stdout) = (page.finish(), io::stdout().lock());
        let plain = self.json || anstream::AutoStream::choice(&stdout) == anstream::ColorChoice::Never;
        let text = if plain && !self.json { anstream::adapter::strip_str(&text).to_string() } else { text };
        let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
        written.map_err(|cause| {
            Code::Io.error(format!("could not write the output: {cause}"), "Any mail in it is still unread.")
        })
    }

    pub fn fail(&self, error: &Error) -> ExitCode {
        #[derive(Serialize)]
        struct Failure<'a> {
            error: &'a Error,
        }
        let printed = self.json && writeln!(io::stdout(), "{}", catalogue::to_json(&Failure { error })).is_ok();
        if !printed {
            let _ = writeln!(io::stderr(), "{}", quote::printable(&format!("moot: {}\n{}", error.message, error.hint)));
        }
        ExitCode::from(if error.code == Code::Usage { 2 } else { 1 })
    }
}
