//! The agents of a run, and where each one writes.

use agentmoot_protocol::Priority;

/// The team's channels, with the members of each by their place in the cast. The second is private.
pub const CHANNELS: [(&str, &[usize]); 2] = [("#open", &[0, 2, 4, 6, 9]), ("#plans", &[1, 3, 5, 8])];

pub struct Cast(pub Vec<Role>);

pub struct Role {
    pub name: String,
    pub machine: usize,
    pub front: Front,
    /// It picks one at random for each message.
    pub routes: Vec<Route>,
    pub channels: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Front {
    /// An MCP server in channel mode.
    Pushed,
    /// An MCP server whose agent calls `inbox`.
    Fetching,
    /// A program on the client crate.
    Program,
    /// An MCP server in channel mode, whose output nobody reads until the faults are over.
    Deaf,
}

#[derive(Clone)]
pub struct Route {
    pub to: String,
    pub readers: Readers,
    pub is_local: bool,
    pub priorities: &'static [Priority],
}

/// A set of places in the cast.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Readers(u64);

impl Readers {
    pub fn has(self, reader: usize) -> bool {
        self.0 >> reader & 1 == 1
    }

    pub fn with(self, reader: usize) -> Self {
        Self(self.0 | 1 << reader)
    }

    pub fn without(self, others: Self) -> impl Iterator<Item = usize> {
        let left = Self(self.0 & !others.0);
        (0..(u64::BITS - left.0.leading_zeros()) as usize).filter(move |reader| left.has(*reader))
    }
}

impl Front {
    pub fn fetches(self) -> bool {
        matches!(self, Self::Fetching | Self::Program)
    }
}

impl Cast {
    /// Each kind of agent on each of three machines. About half of their mail stays on its machine.
    pub fn team() -> Self {
        let kinds = [("pushed", Front::Pushed), ("fetching", Front::Fetching), ("program", Front::Program)];
        let roles = (0..3).flat_map(|machine| kinds.map(|(name, front)| role(name, machine, machine, front)));
        let mut cast = Self(roles.chain([role("deaf", 2, 2, Front::Deaf)]).collect());
        for sender in 0..9 {
            let machine = cast.0[sender].machine;
            let (near, far): (Vec<_>, Vec<_>) = (0..9).partition(|other| cast.0[*other].machine == machine);
            for reader in [near.repeat(3), far].concat().into_iter().filter(|reader| *reader != sender) {
                cast.direct(sender, reader);
            }
            cast.channel(sender, "local:#here".into(), &near);
            for (name, members) in CHANNELS.iter().filter(|(_, members)| members.contains(&sender)) {
                cast.channel(sender, format!("team:{name}"), members);
            }
        }
        cast.0[9].channels.push(format!("team:{}", CHANNELS[0].0));
        cast
    }

    /// So many MCP servers of one machine, which all write to one program.
    pub fn writers(count: usize) -> Self {
        let writers = (0..count).map(|number| role("writer", number, 0, Front::Pushed));
        let mut cast = Self(writers.chain([role("program", 0, 0, Front::Program)]).collect());
        (0..count).for_each(|writer| cast.direct(writer, count));
        cast
    }

    fn direct(&mut self, sender: usize, reader: usize) {
        let Role { name, machine, front, .. } = &self.0[reader];
        let route = Route {
            to: name.clone(),
            readers: Readers::default().with(reader),
            is_local: *machine == self.0[sender].machine,
            // Low mail is never pushed.
            priorities: if front.fetches() { &Priority::ALL } else { &[Priority::Now, Priority::Next] },
        };
        self.0[sender].routes.push(route);
    }

    fn channel(&mut self, sender: usize, to: String, members: &[usize]) {
        let others = members.iter().copied().filter(|member| *member != sender);
        let (readers, is_local) = (others.fold(Readers::default(), Readers::with), to.starts_with("local:"));
        self.0[sender].channels.push(to.clone());
        self.0[sender].routes.push(Route { to, readers, is_local, priorities: &[Priority::Now, Priority::Next] });
    }
}

fn role(kind: &str, number: usize, machine: usize, front: Front) -> Role {
    Role { name: format!("{kind}-{number}"), machine, front, routes: Vec::new(), channels: Vec::new() }
}
