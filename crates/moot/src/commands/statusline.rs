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
    let peers = client.call(&Peers::default())?.peers;
    let held_back = peers.iter().chain([&me]).filter(|peer| peer.mesh.is_none() && peer.held_back.is_some()).count();
    let (dnd, held_back) = (me.status == Status::Dnd, held_back.try_into().ok());
    let mut glance = Glance { name: Some(me.name), dnd, held_back, unread: me.unread, ..Glance::default() };
    for peer in peers.iter().filter(|peer| peer.status != Status::Offline) {
        *glance.peers.entry(peer.status).or_default() += 1;
    }
    Ok(glance)
}
