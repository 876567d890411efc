//! The keeper's decisions, against a multiplexer that is a map and a clock that jumps.

use std::sync::mpsc;

use agentmoot_protocol::Code;
use agentmoot_protocol::terminal::{Key, Size};

use super::*;

#[derive(Default)]
struct Fake {
    panes: BTreeMap<Id, Pane>,
    lines: Vec<String>,
    living: Vec<Process>,
    is_broken: bool,
    is_line_buffered: bool,
    /// Each query, in a few words.
    asked: Vec<String>,
}

impl Fake {
    fn ask(&mut self, query: impl Into<String>) -> Result<()> {
        self.asked.push(query.into());
        if self.is_broken { Err(Code::Timeout.error("no answer", "Wait.")) } else { Ok(()) }
    }
}

impl Multiplexer for Fake {
    fn open(&mut self, id: Id, _: &Name, _: &[u8], again: bool) -> Result<Process> {
        self.ask(if again { "reopen" } else { "open" })?;
        let process = Process { pid: self.living.len() as u32, started: 1 };
        self.living.push(process);
        let pane = Pane {
            id,
            process: Some(process),
            exit: None,
            foreground: None,
            output_at: Timestamp(0),
            is_mid_line: false,
            is_armed: false,
            size: Size::USUAL,
            is_held: false,
            attached: None,
            device: Default::default(),
        };
        self.panes.insert(id, pane);
        Ok(process)
    }

    fn label(&mut self, _: Id) -> Result<Vec<u8>> {
        self.ask("label").map(|()| b"label".into())
    }

    fn list(&mut self, arm: &[Id]) -> Result<Vec<Pane>> {
        self.ask("list")?;
        self.panes.values_mut().for_each(|pane| pane.is_armed |= arm.contains(&pane.id));
        Ok(self.panes.values().cloned().collect())
    }

    fn screen(&mut self, id: Id) -> Result<Screen> {
        self.ask("screen").map(|()| Screen { size: self.panes[&id].size, lines: self.lines.clone(), caret: None })
    }

    fn capture(&mut self, _: Id, _: usize) -> Result<String> {
        self.ask("capture").map(|()| self.lines.join("\n"))
    }

    fn press(&mut self, _: Id, _: Id, bytes: &[u8], keys: &[Key]) -> Result<()> {
        let keys: String = keys.iter().map(|key| format!("<{key}>")).collect();
        self.ask(format!("press {:.20}{keys}", str::from_utf8(bytes).unwrap()))
    }

    fn hold(&mut self, id: Id, size: Option<Size>) -> Result<()> {
        self.ask(size.map_or("release".into(), |size| format!("hold {size}")))?;
        self.panes
            .entry(id)
            .and_modify(|pane| (pane.size, pane.is_held) = (size.unwrap_or(Size::USUAL), size.is_some()));
        Ok(())
    }

    fn close(&mut self, id: Id) -> Result<()> {
        self.ask("close").map(|()| drop(self.panes.remove(&id)))
    }

    fn is_alive(&self, process: Process) -> bool {
        self.living.contains(&process)
    }

    fn is_line_buffered(&self, _: &Pane) -> bool {
        self.is_line_buffered
    }
}

fn id(number: usize) -> Id {
    Id::derived(&number.to_string())
}

impl Keeper<Fake> {
    /// With so many terminals, which have long been quiet.
    fn with(terminals: usize) -> Self {
        let mut keeper = Self::new(Fake::default(), []);
        (0..terminals).for_each(|number| drop(keeper.open(id(number), &Name::known("a"), b"")));
        keeper.wait(60_000);
        keeper.asked();
        keeper
    }

    /// Works at each of its deadlines in the next so many milliseconds, and returns its news in words.
    fn wait(&mut self, millis: i64) -> Vec<String> {
        let (mut next, end) = (Some(self.now), self.now + Span::millis(millis));
        while let Some(now) = next.filter(|now| *now <= end) {
            next = self.work(now);
        }
        self.now = end;
        let words = self.take_news().into_iter().map(|news| match news {
            News::Changed(_, Life::Running { activity, .. }) => activity.to_string(),
            News::Changed(_, Life::Dead(exit)) => exit.map_or("lost".into(), |exit| exit.to_string()),
            News::Shows(_, screen) => format!("{} {}", screen.size, screen.lines.concat()),
            News::Found(..) => "found".into(),
            News::Surveyed => "surveyed".into(),
        });
        words.collect()
    }

    fn asked(&mut self) -> Vec<String> {
        std::mem::take(&mut self.multiplexer.asked)
    }

    fn asked_but_lists(&mut self) -> Vec<String> {
        self.asked().into_iter().filter(|query| query != "list").collect()
    }

    /// Changes a pane, which rings.
    fn happen(&mut self, number: usize, change: impl FnOnce(&mut Pane)) {
        change(self.multiplexer.panes.get_mut(&id(number)).unwrap());
        self.rang(id(number));
    }

    fn print(&mut self, number: usize) {
        let now = self.now;
        self.happen(number, |pane| (pane.output_at, pane.is_armed) = (now, false));
    }
}

#[test]
fn a_hundred_terminals_cost_one_query_a_pass_and_few_passes_when_quiet() {
    let mut keeper = Keeper::with(100);
    assert_eq!((keeper.wait(60_000), keeper.asked()), (vec![], vec!["list".to_owned(); 4]));
    let mut news = Vec::new();
    for _ in 0..100 {
        (0..100).for_each(|number| keeper.print(number));
        news.extend(keeper.wait(100));
    }
    assert_eq!(news, ["active"; 100]);
    assert_eq!(keeper.asked(), ["list"; 11]);
}

#[test]
fn with_nothing_running_it_never_wakes() {
    let mut keeper = Keeper::with(1);
    keeper.happen(0, |pane| (pane.process, pane.exit) = (None, Some(Exit::Code(0))));
    keeper.wait(1000);
    assert_eq!((keeper.work(keeper.now), keeper.running()), (None, vec![]));
}

#[test]
fn output_is_activity_and_a_question_is_a_wait_unless_a_shell_asks() {
    let mut keeper = Keeper::with(1);
    keeper.print(0);
    assert_eq!(keeper.wait(10_000), ["active", "idle"]);
    keeper.print(0);
    keeper.happen(0, |pane| pane.is_mid_line = true);
    assert_eq!(keeper.wait(10_000), ["active", "waiting"]);
    keeper.happen(0, |pane| pane.foreground = Some(Foreground { name: "sh".into(), folder: None, is_shell: true }));
    assert_eq!(keeper.wait(10_000), ["idle"]);
}

#[test]
fn a_death_is_told_once_and_only_with_its_status() {
    let mut keeper = Keeper::with(1);
    keeper.multiplexer.living.clear();
    keeper.happen(0, |pane| pane.process = None);
    assert_eq!(keeper.wait(1000), [""; 0]);
    keeper.multiplexer.panes.get_mut(&id(0)).unwrap().exit = Some(Exit::Code(3));
    assert_eq!(keeper.wait(200), ["exit 3"]);
    keeper.multiplexer.panes.clear();
    keeper.rang(id(0));
    assert_eq!(keeper.wait(60_000), [""; 0]);
}

#[test]
fn a_failed_listing_or_an_empty_one_reaps_nothing() {
    let mut keeper = Keeper::with(2);
    keeper.multiplexer.is_broken = true;
    assert_eq!(keeper.wait(600_000), ["unknown"; 2]);
    keeper.multiplexer.is_broken = false;
    assert_eq!(keeper.wait(1000), ["idle"; 2]);
    keeper.multiplexer.panes.clear();
    assert_eq!(keeper.wait(600_000), ["unknown"; 2]);
    keeper.multiplexer.living.pop();
    assert_eq!(keeper.wait(60_000), ["lost"]);
    assert_eq!(keeper.asked_but_lists(), [""; 0]);
}

#[test]
fn a_new_keeper_finds_strangers_and_frees_a_size_that_was_held() {
    let mut old = Keeper::with(2);
    old.view(id(0), Some(Size::new(80, 24)));
    let known = [(id(0), old.running().into_iter().find(|(its, _)| *its == id(0)).map(|(_, process)| process))];
    old.asked();
    let mut keeper = Keeper { now: old.now, ..Keeper::new(old.multiplexer, known) };
    assert_eq!(keeper.wait(60_000), ["found", "idle", "idle", "surveyed"]);
    assert_eq!(keeper.asked_but_lists(), ["label", "release"]);
}

#[test]
fn opening_a_running_terminal_again_starts_nothing() {
    let mut keeper = Keeper::with(1);
    assert!(keeper.open(id(0), &Name::known("a"), b"").is_ok_and(|(_, is_new)| !is_new));
    keeper.happen(0, |pane| (pane.process, pane.exit) = (None, Some(Exit::Code(0))));
    assert!(keeper.open(id(0), &Name::known("a"), b"").is_ok_and(|(_, is_new)| is_new));
    assert_eq!(keeper.asked_but_lists(), ["reopen"]);
}

#[test]
fn a_terminal_is_resized_only_when_its_least_room_changes_and_never_once_dead() {
    let mut keeper = Keeper::with(1);
    let resizes = |keeper: &mut Keeper<Fake>| {
        keeper.wait(5000);
        keeper.asked_but_lists().into_iter().filter(|query| query != "screen").collect::<Vec<_>>()
    };
    keeper.view(id(0), None);
    (0..2).for_each(|_| keeper.view(id(0), Some(Size::new(100, 30))));
    assert_eq!(resizes(&mut keeper), ["hold 100x30"]);
    keeper.happen(0, |pane| pane.attached = Some(Size::new(80, 50)));
    assert_eq!(resizes(&mut keeper), ["hold 80x30"]);
    keeper.happen(0, |pane| pane.attached = None);
    assert_eq!(resizes(&mut keeper), ["hold 100x30"]);
    keeper.stop_viewing(id(0));
    assert_eq!(resizes(&mut keeper), ["release"]);
    keeper.happen(0, |pane| (pane.process, pane.exit) = (None, Some(Exit::Code(0))));
    keeper.wait(1000);
    keeper.view(id(0), Some(Size::new(100, 30)));
    assert_eq!(resizes(&mut keeper), [""; 0]);
}

#[test]
fn a_flood_costs_one_reading_a_frame_and_none_without_a_viewer() {
    let mut keeper = Keeper::with(1);
    let flood = |keeper: &mut Keeper<Fake>| {
        for line in 0..1000 {
            keeper.multiplexer.lines = vec![line.to_string()];
            keeper.print(0);
            keeper.wait(1);
        }
        keeper.asked_but_lists().len()
    };
    assert_eq!(flood(&mut keeper), 0);
    keeper.view(id(0), None);
    assert_eq!(flood(&mut keeper), 21);
    keeper.wait(60_000);
    keeper.rang(id(0));
    assert_eq!(keeper.wait(60_000), [""; 0], "the same screen is no news");
}

#[test]
fn enter_follows_its_text_after_a_pause_that_holds_up_only_that_terminal() {
    let mut keeper = Keeper::with(2);
    for (number, text) in [(0, "one\ntwo\n"), (0, "three"), (1, "\n")] {
        keeper.enter(id(number), Id::derived(text), text, Vec::new(), |typed| typed.unwrap());
    }
    keeper.wait(200);
    assert_eq!(keeper.asked_but_lists(), ["press one\rtwo", "press <Enter>"]);
    keeper.wait(200);
    assert_eq!(keeper.asked_but_lists(), ["press <Enter>", "press three"]);
}

#[test]
fn a_line_that_the_kernel_would_cut_waits_and_then_is_refused_whole() {
    let (mut keeper, (done, outcomes)) = (Keeper::with(1), mpsc::channel());
    for stays in [true, false] {
        let done = done.clone();
        keeper.multiplexer.is_line_buffered = true;
        keeper.enter(id(0), id(9), &"x".repeat(5000), Vec::new(), move |typed| done.send(typed).unwrap());
        keeper.wait(3000);
        keeper.multiplexer.is_line_buffered = stays;
        keeper.wait(10_000);
        assert_eq!(outcomes.try_recv().unwrap().err().map(|error| error.code), stays.then_some(Code::TooLarge));
        assert_eq!(keeper.asked_but_lists().len(), usize::from(!stays));
    }
}

#[test]
fn a_clock_that_is_set_back_delays_no_pass() {
    let mut keeper = Keeper::with(1);
    let earlier = keeper.now - Span::days(1);
    assert!(keeper.work(earlier).is_some_and(|next| next - earlier <= limits::SLOW_PASS));
}
