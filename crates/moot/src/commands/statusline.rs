//! `statusline`. A client runs it often and shows whatever it prints, so it never fails or waits.

use std::sync::mpsc;

use agentmoot_client::Client;
use agentmoot_protocol::ops::agents::{Peers, Whoami};
use agentmoot_protocol::ops::status::{Glance, Statusline};
use agentmoot_protocol::{Result, Status, limits};

use super::Context;

pub fn statusline(context: &Context, _: Statusline) -> Result<Glance> {
    let (dial, (done, answer)) = (context.dial(), mpsc::channel());
    std::thread::spawn(move || done.send(dial.map(Client::new).and_then(glance)));
    Ok(answer.recv_timeout(limits::HOOK.into()).ok().and_then(Result::ok).unwrap_or_default())
}

fn glance(mut client: Client) -> Result<Glance> {
    let me = client.call(&Whoami {})?;
    let mut glance =
        Glance { name: Some(me.name), dnd: me.status == Status::Dnd, unread: me.unread, ..Glance::default() };
    for peer in client.call(&Peers::default())?.peers.iter().filter(|peer| peer.status != Status::Offline) {
        *glance.peers.entry(peer.status).or_default() += 1;
    }
    Ok(glance)
}
