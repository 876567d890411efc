use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Machine, Running, wait_for};

fn start(machine: &Machine, flags: &str) -> (Running, Value) {
    let hub = machine.moot(&format!("serve --bind 127.0.0.1:0 --json {flags}")).spawn();
    let serving = wait_for("the hub to start", || serde_json::from_str(&hub.printed()).ok());
    (hub, serving)
}

/// Hides the port, and what follows the `#` of each link.
fn hiding() -> insta::internals::SettingsBindDropGuard {
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(r"127\.0\.0\.1:\d+", "127.0.0.1:[port]");
    settings.add_filter(r"#[\w-]+", "#[token]");
    settings.bind_to_scope()
}

#[test]
fn serve_prints_the_owners_invite_keeps_its_files_private_and_ends_on_a_signal() {
    let (machine, _hiding) = (Machine::new(), hiding());
    let file = machine.home.join("invite");
    fs::write(&file, "old").and_then(|()| fs::set_permissions(&file, PermissionsExt::from_mode(0o644))).unwrap();
    let (hub, serving) = start(&machine, "--invite-file invite");
    assert_snapshot!(hub.printed(), @r#"{"schema_version":1,"url":"https://127.0.0.1:[port]","is_guessed":false,"address":"https://127.0.0.1:[port]/join/team#[token]","invite":"https://127.0.0.1:[port]/join/team#[token]","bind":"127.0.0.1:[port]","mesh":"team","data_dir":"[tmp]/moot/hub"}"#);
    assert_eq!(fs::read_to_string(&file).unwrap().trim_end(), serving["invite"]);
    assert_ne!(serving["invite"], serving["address"]);
    let folder = machine.moot_home.join("hub");
    for path in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).chain([file, folder.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
    hub.signal(Signal::TERM);
    hub.finish().success();

    let again = machine.moot("serve --bind 127.0.0.1:0").spawn();
    let token = serving["invite"].as_str().unwrap().split_once('#').unwrap().1;
    wait_for("the same invite", || again.printed().find(token));
    again.signal(Signal::INT);
    assert_snapshot!(again.finish().success(), @r"
    moot is serving https://127.0.0.1:[port] on 127.0.0.1:[port], from [tmp]/moot/hub
    Only this machine can reach it. To let others in, use --bind 0.0.0.0:7411.
    The mesh team has no owner. Whoever first runs this in a project becomes it:
      moot join 'https://127.0.0.1:[port]/join/team#[token]'
    ");
}

#[test]
fn serve_answers_health_checks_behind_a_proxy() {
    let machine = Machine::new();
    let (_hub, serving) = start(&machine, "--plain --public-url https://hub.example/moot/ --mesh lab --data-dir d");
    assert!(serving["invite"].as_str().unwrap().starts_with("https://hub.example/moot/join/lab#"));
    let get = |path: &str| {
        let (mut stream, mut response) =
            (TcpStream::connect(serving["bind"].as_str().unwrap()).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut response)).unwrap();
        format!("{path}: {} {}", &response[9..12], response.split_once("\r\n\r\n").unwrap().1)
    };
    assert_snapshot!(["/health", "/ready", "/moot/ready?x", "/link", "/join/link", "/"].map(get).concat(), @r"
    /health: 200 ok
    /ready: 200 ready
    /moot/ready?x: 200 ready
    /link: 426 This is a WebSocket for moot's daemons.
    /join/link: 200 To join, run `moot join` with this whole link, in quotes.
    /: 404 This is a moot hub. It has /health, /ready and /link.
    ");
}

#[test]
fn serve_refuses_agents_bad_flags_and_what_another_hub_holds() {
    let (machine, _hiding) = (Machine::new(), hiding());
    let (_hub, serving) = start(&machine, "");
    let taken = format!("serve --data-dir other --bind {}", serving["bind"].as_str().unwrap());
    let flags = [
        "",
        "--as reviewer",
        "--mesh local",
        "--plain",
        "--public-url http://hub.example",
        "--tls-cert missing.pem --tls-key missing.key",
        "--admin ann",
        "--admin ann=nonsense",
        "--keep 30",
        "--data-dir other --invite-file .",
        "--data-dir other --database-url mysql://ann:hunter2@db",
    ];
    let lines = flags.map(|flags| format!("serve --bind 127.0.0.1:0 {flags}")).into_iter().chain([taken]);
    assert_snapshot!(lines.map(|line| machine.moot(&line).refusal()).collect::<Vec<_>>().join("\n"), @r#"
    conflict: another hub is using [tmp]/moot/hub
    Stop it, or give another --data-dir.
    forbidden: only a person may run `serve`, and this is an agent
    Ask your person to run `moot serve` in a terminal of their own.
    name_taken: the name local is for each machine's own mesh
    Choose another name.
    usage: the following required arguments were not provided: --public-url <URL>
    Usage: moot serve --public-url <URL> --bind <ADDR> --plain --json
    For more information, try '--help'.
    invalid_input: a hub's URL must be like https://host:port
    Leave out any query or password.
    invalid_input: could not use missing.pem: I/O error: No such file or directory (os error 2)
    Give the certificate chain and its private key as PEM files.
    usage: --admin takes USER=KEY
    `moot key` on that user's machine prints the key.
    invalid_input: "nonsense" is not a machine's key
    `moot key` on that machine prints it.
    usage: --keep needs a unit
    Write it like 30d or 12h.
    invalid_input: . is not a regular file
    Give --invite-file the path of a file.
    invalid_input: the PostgreSQL URL is malformed, or has an option that moot does not know
    Write postgres://USER:PASSWORD@HOST/DATABASE?sslmode=require, and percent-encode the password.
    io: could not listen on 127.0.0.1:[port]: Address already in use (os error 98)
    Give another address or port with --bind.
    "#);
}
