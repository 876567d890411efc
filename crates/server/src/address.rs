//! The URL of a hub that was given none.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

/// Interfaces that lead only to this machine's own containers.
const INWARD: [&str; 6] = ["docker", "br-", "veth", "virbr", "podman", "cni"];

/// Where others can most likely reach what listens at `bound`.
pub fn reachable(bound: SocketAddr) -> SocketAddr {
    if !bound.ip().is_unspecified() {
        return bound;
    }
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let usable = interfaces.iter().filter(|interface| !interface.is_link_local());
    let best = choose(usable.map(|interface| (interface.name.as_str(), interface.ip())), bound.is_ipv6());
    SocketAddr::new(best, bound.port())
}

fn choose<'a>(interfaces: impl Iterator<Item = (&'a str, IpAddr)>, may_be_v6: bool) -> IpAddr {
    let is_inward = |name: &str| INWARD.iter().any(|prefix| name.starts_with(prefix));
    let fit = interfaces.filter(|(_, ip)| may_be_v6 || ip.is_ipv4());
    let best = fit.min_by_key(|(name, ip)| (ip.is_loopback(), is_inward(name), ip.is_ipv6()));
    best.map_or(Ipv4Addr::LOCALHOST.into(), |(_, ip)| ip)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outward_address_is_chosen_before_a_bridge_or_loopback() {
        let all = [("lo", "127.0.0.1"), ("docker0", "172.17.0.1"), ("eth0", "fd00::7"), ("eth0", "10.0.0.7")];
        let among = |count, v6| choose(all[..count].iter().map(|(name, ip)| (*name, ip.parse().unwrap())), v6);
        let chosen = [among(4, true), among(3, true), among(3, false), among(1, false)].map(|ip| ip.to_string());
        assert_eq!(chosen, ["10.0.0.7", "fd00::7", "172.17.0.1", "127.0.0.1"]);
    }
}
