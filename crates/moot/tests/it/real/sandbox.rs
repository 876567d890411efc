//! Runs a test where a real client can reach neither its vendor nor the developer's sessions.
//!
//! 1. The test starts its own binary again, filtered to itself, in new user, network, mount and
//!    pid namespaces and with a fixed environment, which everything it starts inherits.
//! 2. That copy checks that it has only loopback, mounts an empty `/tmp` and runs the body.
//! 3. When it ends, the kernel kills what is left, daemons too, and frees the files.

use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

// Each test has its own `/tmp`, so these can be fixed, and short enough for socket addresses.
pub const ROOT: &str = "/tmp/sandbox";
pub const BIN: &str = "/tmp/sandbox/bin";
pub const HOME: &str = "/tmp/sandbox/home";
pub const MOOT_HOME: &str = "/tmp/sandbox/moot";
pub const PROJECTS: &str = "/tmp/sandbox/projects";
pub const RUNTIME: &str = "/tmp/sandbox/run";

const INSIDE: &str = "INSIDE_TEST_SANDBOX";
const SYSTEM_PATH: &str = "/usr/bin:/bin:/usr/sbin:/sbin";
const TOOLS: [&str; 5] = ["ip", "mount", "setpriv", "tmux", "unshare"];

/// Runs `body` in the sandboxed copy of the calling test. Call it once, on the test's own thread.
pub fn run(body: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        furnish();
        body();
    } else {
        rerun_inside();
    }
}

fn rerun_inside() {
    for tool in TOOLS {
        let found = env::split_paths(SYSTEM_PATH).any(|folder| folder.join(tool).exists());
        assert!(found, "{tool} is missing. Run scripts/test-deps");
    }
    let thread = thread::current();
    let test = thread.name().expect("a test's thread has the test's name");
    // The death signal and `--kill-child` end the sandbox even if this process is killed.
    let output = Command::new("setpriv")
        .args(["--pdeathsig", "KILL", "unshare", "--kill-child"])
        .args(["--map-root-user", "--net", "--pid", "--mount-proc"])
        // A shell as pid 1 reaps orphans, whose zombies would pass for live processes.
        // The `exit` keeps it from replacing itself with the test.
        .args(["sh", "-c", r#""$@"; exit"#, "sh"])
        .arg(test_binary())
        .args([test, "--exact", "--include-ignored", "--nocapture"])
        .current_dir("/tmp")
        .env_clear()
        .env("PATH", format!("{BIN}:{SYSTEM_PATH}"))
        .envs([
            (INSIDE, "1"),
            ("HOME", HOME),
            ("LANG", "C.UTF-8"),
            ("MOOT_HOME", MOOT_HOME),
            ("SHELL", "/bin/bash"),
            ("XDG_RUNTIME_DIR", RUNTIME),
        ])
        .output()
        .expect("setpriv starts");

    let stdout = String::from_utf8_lossy(&output.stdout);
    print!("{stdout}");
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    // A filter that matches nothing also exits with 0.
    assert!(stdout.contains("running 1 test"), "{test} did not start in its sandbox. Run scripts/test-deps");
    assert!(output.status.success(), "{test} failed in its sandbox");
}

fn furnish() {
    assert_eq!(parent_id(), 1, "not in a sandbox. Unset {INSIDE}");
    output(Command::new("ip").args(["link", "set", "lo", "up"]));
    let links = output(Command::new("ip").args(["-brief", "link", "show", "up"]));
    assert!(links.lines().all(|link| link.starts_with("lo ")), "the sandbox has more than loopback:\n{links}");

    replace_tmp();
    // `MOOT_HOME` is left for moot to create, as on a first run.
    for folder in [BIN, HOME, PROJECTS, RUNTIME] {
        let mut builder = fs::DirBuilder::new();
        builder.recursive(true).mode(0o700).create(folder).unwrap();
    }
    env::set_current_dir(HOME).unwrap();
}

/// Mounts an empty `/tmp`, keeping the checkout and the build in sight if they are under it.
fn replace_tmp() {
    let needed = [repository(), test_binary()];
    output(Command::new("mount").args(["-t", "tmpfs", "tmpfs", "/tmp"]));
    let tops = needed.iter().filter_map(|path| path.strip_prefix("/tmp").ok()?.iter().next());
    for top in tops {
        // The working directory is still the old `/tmp`, so a relative path leads there.
        output(
            Command::new("mount")
                .args(["--no-canonicalize", "--rbind", "-o", "X-mount.mkdir"])
                .args([Path::new(".").join(top), Path::new("/tmp").join(top)]),
        );
    }
}

fn test_binary() -> PathBuf {
    env::current_exe().expect("the test binary has a path")
}

pub fn repository() -> PathBuf {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap().to_owned()
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    match command.output() {
        Ok(done) if done.status.success() => String::from_utf8_lossy(&done.stdout).into_owned(),
        failure => panic!("{command:?} failed: {failure:#?}"),
    }
}
