//! The threads that play the agents, and the person who traces their mail.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use agentmoot_client::{Client, Dial, link};
use agentmoot_host::Process;
use agentmoot_protocol::catalogue::Input;
use agentmoot_protocol::ops::mail::{Inbox, Sent, Trace};
use agentmoot_protocol::wire::{self, Response};
use agentmoot_protocol::{Id, Span, State, Timestamp};
use rustix::process::Signal;
use serde::Deserialize;

use super::cast::{Cast, Front, Role};
use super::ledger::{Fate, Ledger, Report};
use super::world::World;
use crate::harness::{Host, bodies, signal, wait_for, wait_until};

/// How long a thread with nothing to do waits before it looks again.
const PAUSE: Duration = Duration::from_millis(2);
/// A send's request has its message's number for an id, and these have none of those.
const HANDSHAKE: &str = r#"{"id":-2,"method":"initialize","params":{}}
{"method":"notifications/initialized"}
"#;
const INBOX: &str = r#"{"id":-1,"method":"tools/call","params":{"name":"inbox","arguments":{"wait":5}}}"#;

/// One agent, as the faults reach it.
pub struct Control {
    pub server: Mutex<Option<Process>>,
    /// Its server's output is left unread.
    pub is_deaf: AtomicBool,
    is_over: AtomicBool,
}

impl Control {
    pub fn new(role: &Role) -> Self {
        Self { server: Mutex::default(), is_deaf: (role.front == Front::Deaf).into(), is_over: false.into() }
    }

    pub fn signal(&self, which: Signal) {
        self.server.lock().unwrap().inspect(|server| signal(*server, which));
    }

    fn goes_on(&self) -> bool {
        !self.is_over.load(SeqCst)
    }
}

/// Dropping it ends the threads.
pub struct Curtain<'a>(&'a [Control]);

impl Drop for Curtain<'_> {
    fn drop(&mut self) {
        for control in self.0 {
            control.is_over.store(true, SeqCst);
            control.is_deaf.store(false, SeqCst);
            control.signal(Signal::KILL);
        }
    }
}

#[derive(Clone, Copy)]
struct Actor<'a, 'cast> {
    place: usize,
    role: &'a Role,
    ledger: &'a Ledger<'cast>,
    control: &'a Control,
}

pub fn start<'a>(
    scope: &'a Scope<'a, '_>,
    world: &World,
    cast: &'a Cast,
    ledger: &'a Ledger,
    controls: &'a [Control],
) -> Curtain<'a> {
    let curtain = Curtain(controls);
    for (place, (role, control)) in cast.0.iter().zip(controls).enumerate() {
        let (actor, machine) = (Actor { place, role, ledger, control }, &world.machines[role.machine]);
        if role.front == Front::Program {
            let [sending, reading] = [(); 2].map(|()| machine.dial(Some(&role.name)));
            scope.spawn(move || actor.send_as_program(sending));
            scope.spawn(move || actor.read_as_program(Client::new(reading)));
        } else {
            let (host, mut command) = (Host::start(machine), machine.command(&machine.program));
            command.args(["mcp", "--as", &role.name, "--wake", if role.front.fetches() { "off" } else { "channel" }]);
            scope.spawn(move || actor.keep_server(&host, &command));
            wait_until("a server to start", || control.server.lock().unwrap().is_some());
        }
    }
    let mut people = people(world);
    scope.spawn(move || {
        while controls[0].goes_on() {
            let sample = ledger.book().sample(1000);
            sample.and_then(|sample| trace(&mut people, cast, ledger, sample));
            thread::sleep(5 * PAUSE);
        }
    });
    curtain
}

/// Once all mail has come, `trace` has to say so, of a sample from the whole run.
pub fn await_final_states(world: &World, cast: &Cast, ledger: &Ledger) {
    let (mut people, sent) = (people(world), ledger.book().letters.len());
    for _ in 0..100 {
        let sample = wait_for("an accepted message", || ledger.book().sample(sent));
        let end = |reader: usize| if cast.0[reader].front.fetches() { State::Read } else { State::Pushed };
        wait_until(&format!("trace to show that {sample:?} has come"), || {
            let states = trace(&mut people, cast, ledger, sample);
            states.is_some_and(|states| states.iter().all(|(reader, state)| *state == end(*reader)))
        });
    }
}

fn people(world: &World) -> Vec<Client> {
    world.machines.iter().map(|machine| Client::new(machine.dial(None))).collect()
}

/// Asks the sender's machine where a message stands with each reader, and notes that.
fn trace(
    people: &mut [Client],
    cast: &Cast,
    ledger: &Ledger,
    (number, id): (usize, Id),
) -> Option<Vec<(usize, State)>> {
    let machine = cast.0[ledger.book().letters[number].sender].machine;
    let journey = people[machine].call(&Trace { id: id.to_string() }).ok()?;
    let (mut book, mut states) = (ledger.book(), Vec::new());
    for progress in journey.recipients {
        let reader = cast.0.iter().position(|role| role.name == progress.address.name().as_str())?;
        let (process, had_it) = (book.agents[reader].process, book.letters[number].had_by.has(reader));
        book.reports.push(Report { number, reader, state: progress.state, process, had_it });
        states.push((reader, progress.state));
    }
    Some(states)
}

/// As much of a line from an MCP server as matters here.
#[derive(Deserialize)]
struct Line {
    id: Option<i64>,
    #[serde(default)]
    result: ToolResult,
    params: Option<Push>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ToolResult {
    content: [Text; 1],
    is_error: bool,
}

#[derive(Default, Deserialize)]
struct Text {
    text: String,
}

#[derive(Deserialize)]
struct Push {
    content: String,
}

impl Actor<'_, '_> {
    /// Starts the server again whenever it is killed, as a client would.
    fn keep_server(self, host: &Host, command: &Command) {
        loop {
            let mut server = self.control.server.lock().unwrap();
            if !self.control.goes_on() {
                return;
            }
            let (process, input, output) = host.serve(command);
            *server = Some(process);
            drop(server);
            let (wants_mail, has_ended) = (AtomicBool::new(self.role.front.fetches()), AtomicBool::new(false));
            thread::scope(|scope| {
                scope.spawn(|| self.write_calls(&input, &wants_mail, &has_ended));
                self.read_lines(output, &wants_mail);
                has_ended.store(true, SeqCst);
            });
            if self.control.goes_on() {
                self.ledger.book().ended(self.place);
            }
        }
    }

    fn write_calls(self, mut input: &File, wants_mail: &AtomicBool, has_ended: &AtomicBool) -> std::io::Result<()> {
        let mut lines = Vec::from(HANDSHAKE);
        while !has_ended.load(SeqCst) {
            let sends = self.ledger.book().draw(self.place);
            for (number, send) in sends {
                write!(lines, r#"{{"id":{number},"method":"tools/call","params":{{"name":"send","arguments":"#)?;
                serde_json::to_writer(&mut lines, &send)?;
                lines.extend(b"}}\n");
            }
            if wants_mail.swap(false, SeqCst) {
                writeln!(lines, "{INBOX}")?;
            }
            input.write_all(&std::mem::take(&mut lines))?;
            thread::sleep(PAUSE);
        }
        Ok(())
    }

    fn read_lines(self, output: File, wants_mail: &AtomicBool) {
        let (mut output, mut line) = (BufReader::with_capacity(64 * 1024, output), Vec::new());
        // A line that a kill has cut short was not written out.
        while output.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            while self.control.is_deaf.load(SeqCst) {
                thread::sleep(5 * PAUSE);
            }
            let Line { id, result: ToolResult { content: [Text { text }], is_error }, params } =
                serde_json::from_slice(&line).expect("a server writes JSON-RPC");
            line.clear();
            let mut book = self.ledger.book();
            match id.and_then(|id| usize::try_from(id).ok()) {
                Some(number) if is_error => book.answered(number, Fate::of_error(text)),
                Some(number) => {
                    let id = text.split_whitespace().find_map(|word| word.parse().ok()).expect("an id");
                    book.answered(number, Fate::Accepted { id, is_queued: text.contains(" queued") });
                }
                None => {
                    let mail = bodies(&params.map_or(text, |push| push.content));
                    mail.iter().for_each(|body| book.given(self.place, body));
                    wants_mail.fetch_or(id == Some(-1), SeqCst);
                }
            }
        }
    }

    /// Its link keeps each send until some daemon has answered it.
    fn send_as_program(self, dial: Dial) {
        let ((sender, mut receiver), mut numbers) = (link(dial), std::collections::HashMap::new());
        while self.control.goes_on() {
            let sends = self.ledger.book().draw(self.place);
            for (number, send) in sends {
                numbers.insert(sender.call(&Input::of(&send).unwrap(), Id::fresh(Timestamp::now())), number);
            }
            sender.flush();
            let deadline = Instant::now() + PAUSE;
            while let Ok(Some(response)) = receiver.next(Some(deadline)) {
                let (ticket, fate) = match response {
                    Response::Done { ticket, output, .. } => {
                        let Sent { id, recipients, .. } = wire::decode(&output).unwrap();
                        (ticket, Fate::Accepted { id, is_queued: recipients[0].state == State::Queued })
                    }
                    Response::Failed { ticket, error } => (ticket, Fate::of_error(error.to_string())),
                    _ => continue,
                };
                self.ledger.book().answered(numbers.remove(&ticket).expect("one answer for each call"), fate);
            }
        }
    }

    fn read_as_program(self, mut client: Client) {
        while self.control.goes_on() {
            let mail = client.call(&Inbox { wait: Some(Span::millis(500)), ..Inbox::default() });
            for message in mail.iter().flat_map(|mail| &mail.messages) {
                self.ledger.book().given(self.place, &message.text);
            }
            // A program whose confirmation failed knows that the mail may come again.
            if client.confirm().is_err() {
                self.ledger.book().agents[self.place].process += 1;
            }
            thread::sleep(PAUSE);
        }
    }
}
