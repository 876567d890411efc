//! The two directions of a WebSocket, over tungstenite's frame headers. Its own stream would keep every
//! buffer at the largest size that it ever had, and could not tell a slow frame from a dead link.

use std::io::{self, Cursor};

use agentmoot_protocol::{Code, Error, Result, limits};
use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::timeout;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

/// The read buffer of an idle link.
const READ: usize = 2048;
/// Frames are gathered up to here before they are written.
const WRITE: usize = 64 * 1024;
/// The payload of a ping, by RFC 6455.
const CONTROL: usize = 125;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub fn split(stream: Box<dyn Stream>) -> (Incoming, Outgoing) {
    let (reader, writer) = tokio::io::split(stream);
    (Incoming { reader, buffer: BytesMut::new(), fragments: None }, Outgoing { writer, buffer: Vec::new() })
}

pub struct Incoming {
    reader: ReadHalf<Box<dyn Stream>>,
    pub buffer: BytesMut,
    /// Of a message that has begun.
    fragments: Option<BytesMut>,
}

pub enum Message {
    Binary(BytesMut),
    Ping(Bytes),
}

impl Incoming {
    /// Reads some more into the buffer, which grows only as bytes come.
    pub async fn fill(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            self.buffer = BytesMut::new();
        }
        self.buffer.reserve(READ);
        match timeout(limits::DEAD_LINK.into(), self.reader.read_buf(&mut self.buffer)).await {
            Ok(Ok(1..)) => Ok(()),
            Ok(_) => Err(closed()),
            Err(_) => {
                Err(Code::Timeout
                    .error(format!("the connection was silent for {}", limits::DEAD_LINK), "Connect again."))
            }
        }
    }

    /// The next message. One of more than `limit` bytes is refused by its header.
    pub async fn next(&mut self, limit: usize) -> Result<Message> {
        loop {
            let (header, length) = self.header().await?;
            let (before, limit) = match header.opcode {
                OpCode::Control(_) => (0, CONTROL),
                OpCode::Data(_) => (self.fragments.as_ref().map_or(0, BytesMut::len), limit),
            };
            let total = length.saturating_add(before as u64);
            if total > limit as u64 {
                let problem = format!("a frame of {total} bytes is over the limit of {limit}");
                return Err(Code::TooLarge.error(problem, "Send less at a time."));
            }
            while self.buffer.len() < length as usize {
                self.fill().await?;
            }
            let (mut payload, mask) = (self.buffer.split_to(length as usize), header.mask.ok_or_else(malformed)?);
            unmask(&mut payload, mask);
            match (header.opcode, &mut self.fragments) {
                (OpCode::Control(Control::Ping), _) => return Ok(Message::Ping(Bytes::copy_from_slice(&payload))),
                (OpCode::Control(Control::Pong), _) => continue,
                (OpCode::Control(Control::Close), _) => return Err(closed()),
                (OpCode::Data(Data::Binary), None) => self.fragments = Some(payload),
                (OpCode::Data(Data::Continue), Some(fragments)) => fragments.extend_from_slice(&payload),
                _ => return Err(malformed()),
            }
            if let Some(whole) = self.fragments.take_if(|_| header.is_final) {
                return Ok(Message::Binary(whole));
            }
        }
    }

    async fn header(&mut self) -> Result<(FrameHeader, u64)> {
        loop {
            let mut cursor = Cursor::new(&self.buffer);
            if let Some(parsed) = FrameHeader::parse(&mut cursor).map_err(|_| malformed())? {
                self.buffer.advance(cursor.position() as usize);
                return Ok(parsed);
            }
            self.fill().await?;
        }
    }

    /// Reads until the other end closes. Closing with bytes unread would reset the connection, and could
    /// destroy the last frames on their way.
    pub async fn discard(&mut self) {
        (self.buffer, self.fragments) = Default::default();
        let _ = tokio::io::copy(&mut self.reader, &mut tokio::io::sink()).await;
    }
}

fn unmask(payload: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = payload.as_chunks_mut();
    words.iter_mut().for_each(|word| *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes());
    rest.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
}

pub fn closed() -> Error {
    Code::Unavailable.error("the connection was closed", "Connect again.")
}

fn malformed() -> Error {
    Code::InvalidInput.error("that is not a binary WebSocket message", "Send each frame as one, masked.")
}

pub struct Outgoing {
    writer: WriteHalf<Box<dyn Stream>>,
    pub buffer: Vec<u8>,
}

impl Outgoing {
    pub fn binary(&mut self, payload: &[u8]) {
        self.frame(OpCode::Data(Data::Binary), payload);
    }

    pub fn pong(&mut self, payload: &[u8]) {
        self.frame(OpCode::Control(Control::Pong), payload);
    }

    pub fn close(&mut self) {
        self.frame(OpCode::Control(Control::Close), &[]);
    }

    fn frame(&mut self, opcode: OpCode, payload: &[u8]) {
        let header = FrameHeader { opcode, ..FrameHeader::default() };
        header.format(payload.len() as u64, &mut self.buffer).expect("a vector takes any bytes");
        self.buffer.extend_from_slice(payload);
    }

    pub fn is_full(&self) -> bool {
        self.buffer.len() >= WRITE
    }

    /// Writes all that has gathered, and frees its memory.
    pub async fn flush(&mut self) -> io::Result<()> {
        self.writer.write_all(&std::mem::take(&mut self.buffer)).await?;
        self.writer.flush().await
    }

    pub async fn shut_down(&mut self) -> io::Result<()> {
        self.flush().await?;
        self.writer.shutdown().await
    }
}
