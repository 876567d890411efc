//! The same job for NATS JetStream: a file store, an id for each message, and ordered consumers, which
//! acknowledge nothing.

use std::collections::VecDeque;
use std::fs;
use std::process::{Child, Stdio};
use std::time::Instant;

use async_nats::jetstream::consumer::push::OrderedConfig;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, stream};
use futures_util::StreamExt;
use futures_util::future::{join, join_all};
use serde_json::Value;

use crate::harness::{Machine, wait_for};
use crate::{WINDOW, text};

const SUBJECT: &str = "build";

struct Server(Child);

impl Server {
    /// Also returns its URL.
    fn start(machine: &Machine) -> (Self, String) {
        let mut command = machine.command("/usr/sbin/nats-server");
        command.args("--addr 127.0.0.1 --port -1 --jetstream --store_dir . --ports_file_dir .".split(' '));
        let server = Self(command.stderr(Stdio::null()).spawn().expect("the package nats-server is installed"));
        let file = machine.home.join(format!("nats-server_{}.ports", server.0.id()));
        let ports: Value = wait_for("NATS to listen", || serde_json::from_slice(&fs::read(&file).ok()?).ok());
        (server, ports["nats"][0].as_str().unwrap().into())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The seconds until every message is acknowledged and has reached every reader.
pub async fn carry(readers: usize, count: usize) -> f64 {
    let machine = Machine::new();
    let (_server, url) = Server::start(&machine);
    let connect = async || jetstream::new(async_nats::connect(&url).await.unwrap());
    let sender = connect().await;
    let config = stream::Config { name: SUBJECT.into(), storage: stream::StorageType::File, ..Default::default() };
    sender.create_stream(config).await.unwrap();
    let mut consumers = Vec::new();
    for reader in 0..readers {
        let config = OrderedConfig { deliver_subject: format!("reader.{reader}"), ..Default::default() };
        let consumer = connect().await.get_stream(SUBJECT).await.unwrap().create_consumer(config).await.unwrap();
        consumers.push(consumer.messages().await.unwrap());
    }
    let message = |number: usize| PublishMessage::build().message_id(number.to_string()).payload(text(number).into());
    let messages: Vec<_> = (0..count).map(message).collect();

    let began = Instant::now();
    let send = async {
        let mut acks = VecDeque::new();
        for message in messages {
            acks.push_back(sender.send_publish(SUBJECT, message).await.unwrap());
            if acks.len() == WINDOW {
                acks.pop_front().unwrap().await.unwrap();
            }
        }
        for ack in acks {
            ack.await.unwrap();
        }
    };
    let reads = consumers.into_iter().map(|messages| tokio::spawn(messages.take(count).map(Result::unwrap).count()));
    let ((), counts) = join(send, join_all(reads)).await;
    assert!(counts.into_iter().all(|got| got.unwrap() == count));
    began.elapsed().as_secs_f64()
}
