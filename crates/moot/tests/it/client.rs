//! The typed API of the client crate.

use agentmoot_client::{Client, Dial};
use agentmoot_host::Home;
use agentmoot_protocol::ops::mail::{Inbox, Send};
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::wire::Role;
use agentmoot_protocol::{Code, State};
use rustix::process::Signal;

use crate::harness::{Machine, signal};

/// What `Dial::program` gives, for a scratch home in place of the environment's.
fn client(machine: &Machine, name: &str) -> Client {
    let (name, project) = (Some(name.parse().unwrap()), agentmoot_host::project_of(&machine.home));
    let role = Role::Command { name, project, reader: Reader::Program, inside: None };
    Client::new(Dial { home: Home::at(&machine.moot_home), role, starter: None })
}

fn texts(client: &mut Client) -> Vec<String> {
    client.call(&Inbox::default()).unwrap().messages.into_iter().map(|message| message.text).collect()
}

#[test]
fn mail_that_a_program_fetched_comes_again_until_it_confirms() {
    let machine = Machine::new();
    machine.mailboxes(&["api"]);
    let sent = client(&machine, "bot").call(&Send::new("api".parse().unwrap(), "hello")).unwrap();
    assert_eq!(sent.recipients[0].state, State::Arrived);

    assert_eq!(texts(&mut client(&machine, "api")), ["hello"]);
    let mut api = client(&machine, "api");
    assert_eq!(texts(&mut api), ["hello"]);
    api.confirm().unwrap();
    assert_eq!(machine.state(sent.id.as_str()), "read");
}

#[test]
fn a_client_has_typed_errors_and_outlives_the_daemon() {
    let machine = Machine::new();
    let (mut bot, hello) = (client(&machine, "bot"), Send::new("api".parse().unwrap(), "hello"));
    assert_eq!(bot.call(&hello).unwrap_err().code, Code::Unavailable);
    machine.moot("whoami").text();
    assert_eq!(bot.call(&hello).unwrap_err().code, Code::NotFound);

    signal(machine.daemon().unwrap(), Signal::KILL);
    machine.mailboxes(&["api"]);
    bot.call(&hello).unwrap();
    assert_eq!(machine.inbox("api"), ["hello"]);
}
