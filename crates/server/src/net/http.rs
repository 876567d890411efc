//! The one HTTP request that a connection starts with.

use agentmoot_protocol::limits;
use agentmoot_team::link;
use bytes::Buf;
use tungstenite::handshake::derive_accept_key;

use super::Hub;
use super::socket::Incoming;

pub enum Response {
    /// The connection goes on as a WebSocket.
    Upgrade(String),
    Final(String),
}

/// Reads the request, unless the connection ends first.
pub async fn respond(hub: &Hub, incoming: &mut Incoming) -> Option<Response> {
    loop {
        incoming.fill().await.ok()?;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&incoming.buffer[..incoming.buffer.len().min(limits::HTTP_HEAD)]) {
            Ok(httparse::Status::Complete(length)) => {
                let response = route(hub, &request);
                incoming.buffer.advance(length);
                return Some(response);
            }
            Ok(httparse::Status::Partial) if incoming.buffer.len() < limits::HTTP_HEAD => {}
            Ok(_) | Err(httparse::Error::TooManyHeaders) => {
                return Some(text("431 Request Header Fields Too Large", "The request's head is too large.", true));
            }
            Err(_) => return Some(text("400 Bad Request", "That is not HTTP.", true)),
        }
    }
}

fn route(hub: &Hub, request: &httparse::Request) -> Response {
    let header = |name: &str| request.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value);
    let is_websocket = header("upgrade").is_some_and(|value| value.eq_ignore_ascii_case(b"websocket"));
    let key = header("sec-websocket-key").filter(|_| is_websocket);
    // A proxy may leave the path of the public URL in front.
    let path = request.path.and_then(|path| path.split('?').next()).unwrap_or_default();
    let (folder, page) = path.split_at(path.rfind('/').unwrap_or(0));
    let (status, body) = match (page, key) {
        _ if !matches!(request.method, Some("GET" | "HEAD")) => ("405 Method Not Allowed", "Use GET."),
        _ if folder.ends_with("/join") => ("200 OK", "To join, run `moot join` with this whole link, in quotes."),
        ("/health", _) => ("200 OK", "ok"),
        ("/ready" | link::PATH, _) if !hub.is_serving() => ("503 Service Unavailable", "draining"),
        ("/ready", _) if !hub.writer.is_up() => ("503 Service Unavailable", "the store is down"),
        ("/ready", _) => ("200 OK", "ready"),
        (link::PATH, None) => ("426 Upgrade Required", "This is a WebSocket for moot's daemons."),
        (link::PATH, Some(key)) => {
            return Response::Upgrade(format!(
                "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
                 Sec-WebSocket-Accept: {}\r\n\r\n",
                derive_accept_key(key)
            ));
        }
        _ => ("404 Not Found", "This is a moot hub. It has /health, /ready and /link."),
    };
    text(status, body, request.method != Some("HEAD"))
}

fn text(status: &str, body: &str, is_wanted: bool) -> Response {
    let (length, body) = (body.len() + 1, if is_wanted { format!("{body}\n") } else { String::new() });
    Response::Final(format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    ))
}
