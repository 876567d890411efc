//! Network namespaces on one bridge, with no way out. They are in a user namespace of their own, so root
//! and any other user make them alike.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use crate::harness::{Machine, wait_until};

pub struct Lan {
    switch: Namespace,
    hosts: Vec<Namespace>,
}

impl Lan {
    pub fn new() -> Self {
        let switch = Namespace::hold("unshare --map-root-user --net");
        switch.ip("link add switch up type bridge");
        Self { switch, hosts: Vec::new() }
    }

    /// A machine at `192.0.2.N`, counting from 1. Every moot that it starts runs there.
    pub fn machine(&mut self) -> Machine {
        let (host, number) = (Namespace::hold(&format!("{} unshare --net", self.switch.entry())), self.hosts.len() + 1);
        self.switch
            .ip(&format!("link add port{number} up master switch type veth peer name eth0 netns {}", host.0.id()));
        host.ip(&format!("address add 192.0.2.{number}/24 dev eth0"));
        host.ip("link set eth0 up");

        let mut machine = Machine::new();
        let (wrapper, moot) = (machine.folder("bin").join("moot"), machine.program.to_str().unwrap());
        let script = format!("#!/bin/sh\nexec {} {} \"$@\"\n", host.entry(), shlex::try_quote(moot).unwrap());
        fs::write(&wrapper, script).unwrap();
        fs::set_permissions(&wrapper, Permissions::from_mode(0o700)).unwrap();
        machine.program = wrapper;
        self.hosts.push(host);
        machine
    }

    /// Its packets vanish, and neither end is told.
    pub fn cut(&self, number: usize) {
        self.switch.ip(&format!("link set port{number} nomaster"));
    }

    pub fn mend(&self, number: usize) {
        self.switch.ip(&format!("link set port{number} master switch"));
    }
}

/// The process that keeps a namespace alive. It ends with its input, so also if the test is killed.
struct Namespace(Child);

impl Namespace {
    fn hold(maker: &str) -> Self {
        let mut holder = command(&format!("{maker} cat")).stdin(Stdio::piped()).spawn().unwrap();
        wait_until("a network namespace", || {
            assert!(holder.try_wait().unwrap().is_none(), "`{maker}` failed. Run scripts/test-deps");
            fs::read_to_string(format!("/proc/{}/comm", holder.id())).is_ok_and(|name| name == "cat\n")
        });
        Self(holder)
    }

    /// The words that run a command in it.
    fn entry(&self) -> String {
        format!("nsenter --target {} --user --net --preserve-credentials", self.0.id())
    }

    fn ip(&self, line: &str) {
        assert!(command(&format!("{} ip {line}", self.entry())).status().unwrap().success(), "ip {line}");
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn command(line: &str) -> Command {
    let mut command = Command::new("/usr/bin/env");
    command.env_clear().env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin").args(line.split(' '));
    command
}
