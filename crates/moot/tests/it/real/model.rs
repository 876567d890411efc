//! A scripted model on loopback that records what it is asked.
//!
//! A rule fires once, on the first request whose fresh text holds its marker; the oldest rule
//! wins. Anything else is answered with "ok". A first request holds pages of the client's own
//! prose, so a marker should look like `PING-1`, not like a word.

use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::{fmt, thread};

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use super::rig::wait_for;
use super::wire::{self, Reply};

/// How much of a request a failure report shows. The news is at the end, after the boilerplate.
const REPORTED_CHARS: usize = 2000;
/// What stands before the id in a frame of mail.
pub const MAIL_ID: &str = "moot-mail id=\"";

#[derive(Clone)]
pub struct Model {
    pub url: String,
    script: Arc<Mutex<Script>>,
}

#[derive(Default)]
struct Script {
    rules: Vec<Rule>,
    requests: Vec<Request>,
    inbox_tool: Option<String>,
}

struct Rule {
    marker: String,
    answer: Box<dyn FnOnce(&Request) -> Answer + Send>,
}

#[derive(Clone)]
pub struct Request {
    /// The text since the model last spoke: prompts, tool results and hook context.
    pub fresh: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    pub body: Value,
}

pub enum Answer {
    Text(String),
    Tool {
        name: String,
        input: Value,
    },
    /// Fails the request with this HTTP status.
    Error(u16),
}

/// An answer that is being kept back. Dropping it answers "ok".
#[must_use]
pub struct Held(mpsc::Sender<Answer>);

impl Model {
    pub(super) fn start() -> Model {
        let server = Server::http("127.0.0.1:0").expect("loopback is up");
        let model = Model { url: format!("http://{}", server.server_addr()), script: Arc::default() };
        let shared = model.clone();
        thread::spawn(move || {
            for http in server.incoming_requests() {
                // A held answer must not hold up other requests.
                let model = shared.clone();
                thread::spawn(move || model.serve(http));
            }
        });
        model
    }

    pub fn on(&self, marker: &str, answer: Answer) {
        self.on_with(marker, |_| answer);
    }

    /// Builds the answer from the request.
    pub fn on_with(&self, marker: &str, answer: impl FnOnce(&Request) -> Answer + Send + 'static) {
        self.script().rules.push(Rule { marker: marker.to_owned(), answer: Box::new(answer) });
    }

    /// Calls this tool whenever moot says to and shows no mail, as when a hook has run out of time.
    pub fn fetch_mail_with(&self, inbox_tool: &str) {
        self.script().inbox_tool = Some(inbox_tool.to_owned());
    }

    /// Keeps the client in the middle of its turn until the test releases the answer.
    pub fn hold(&self, marker: &str) -> Held {
        let (sender, released) = mpsc::channel();
        self.on_with(marker, move |_| released.recv().unwrap_or_default());
        Held(sender)
    }

    /// Waits for the first request, past or future, whose fresh text holds `marker`.
    #[track_caller]
    pub fn request(&self, marker: &str) -> Request {
        wait_for(&format!("a model request with {marker:?}"), || {
            let script = self.script();
            let mut requests = script.requests.iter();
            requests.find(|seen| seen.fresh.contains(marker)).cloned()
        })
    }

    pub fn requests(&self) -> Vec<Request> {
        self.script().requests.clone()
    }

    fn serve(&self, mut http: tiny_http::Request) {
        let body = serde_json::from_reader(http.as_reader()).unwrap_or_default();
        let path = http.url().split('?').next().unwrap_or_default();
        let Reply { status, mime, body } = wire::reply(path, body, |asked| self.answer(asked));
        let response = Response::from_string(body)
            .with_status_code(status)
            .with_header(Header::from_bytes("content-type", mime).unwrap());
        // An interrupted client has hung up by now.
        let _ = http.respond(response);
    }

    fn answer(&self, request: Request) -> Answer {
        // Side requests, such as for a title, quote the prompt but offer no tools.
        if request.tools.is_empty() {
            return Answer::default();
        }
        let mut script = self.script();
        script.requests.push(request.clone());
        let fits = |rule: &mut Rule| request.fresh.contains(&rule.marker);
        let rule = script.rules.extract_if(.., fits).next();
        let is_told_to_fetch = request.fresh.contains("moot's inbox tool") && !request.fresh.contains(MAIL_ID);
        let fetch = script.inbox_tool.as_deref().filter(|_| is_told_to_fetch).map(|tool| Answer::tool(tool, json!({})));
        drop(script);
        rule.map(|rule| (rule.answer)(&request)).or(fetch).unwrap_or_default()
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let script = self.script();
        for (number, Request { fresh, .. }) in (1..).zip(&script.requests) {
            let cut = fresh.char_indices().nth_back(REPORTED_CHARS);
            let end = &fresh[cut.map_or(0, |(at, _)| at)..];
            writeln!(f, "--- request {number} ends:\n{end}")?;
        }
        for rule in &script.rules {
            writeln!(f, "--- the rule for {:?} never fired", rule.marker)?;
        }
        Ok(())
    }
}

impl Request {
    /// The letters, digits, `-` and `_` after the first `prefix` in the fresh text, such as an id.
    #[track_caller]
    pub fn word_after(&self, prefix: &str) -> &str {
        let Some((_, rest)) = self.fresh.split_once(prefix) else {
            panic!("no {prefix:?} in:\n{}", self.fresh);
        };
        let end = rest.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
        &rest[..end.unwrap_or(rest.len())]
    }
}

impl Answer {
    pub fn text(text: &str) -> Answer {
        Answer::Text(text.to_owned())
    }

    pub fn tool(name: &str, input: Value) -> Answer {
        let name = name.to_owned();
        Answer::Tool { name, input }
    }
}

impl Default for Answer {
    fn default() -> Answer {
        Answer::text("ok")
    }
}

impl Held {
    pub fn release(self, answer: Answer) {
        self.0.send(answer).expect("the model outlives the test");
    }
}
