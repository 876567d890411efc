//! The typed API of the client crate.

use std::io::Read;

use agentmoot_client::Client;
use agentmoot_host::Home;
use agentmoot_protocol::ops::mail::{Inbox, Send};
use agentmoot_protocol::wire::{self, Frames, Request};
use agentmoot_protocol::{Code, Span, State, limits};
use rustix::process::Signal;

use crate::harness::{Machine, signal};

fn client(machine: &Machine, name: &str) -> Client {
    Client::new(machine.dial(Some(name)))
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

#[test]
fn a_call_that_is_repeated_after_a_lost_connection_waits_only_for_the_time_left() {
    let machine = Machine::new();
    let home = Home::at(&machine.moot_home);
    home.create().unwrap();
    let daemon = agentmoot_host::socket::listen(&home.socket()).unwrap();
    let wait_of_next_call = || {
        let (mut stream, mut frames) = (daemon.accept().unwrap().0, Frames::new(limits::REQUEST));
        loop {
            match frames.take().unwrap().map(|frame| wire::decode(frame).unwrap()) {
                Some(Request::Call(call)) => return call.wait,
                Some(_) => {}
                None => stream.read(frames.room()).map(|bytes| frames.filled(bytes)).unwrap(),
            }
        }
    };
    let mut api = client(&machine, "api");
    std::thread::spawn(move || api.call(&Inbox { wait: Some(Span::seconds(600)), ..Inbox::default() }));
    let waits = [(); 3].map(|()| wait_of_next_call());
    assert!(waits[2] < waits[0], "{waits:?}");
}
