//! A Redis cluster.

use crate::process::{Port, wait_until};
use crate::server::Redis;

const SLOTS: usize = 16_384;

/// Three primaries, each with a third of the slots. A node that is down affects only its own.
#[derive(Debug)]
pub struct Cluster {
    /// The primaries in the order of the slots that they start with, then any replicas.
    pub nodes: Vec<Redis>,
    bus_ports: Vec<Port>,
}

impl Cluster {
    /// A cluster on which every node is ready. That takes a few seconds.
    pub fn start() -> Self {
        let mut cluster = Self {
            nodes: Vec::new(),
            bus_ports: Vec::new(),
        };
        for index in 0..3 {
            let node = cluster.add_node();
            let (first, last) = (SLOTS * index / 3, SLOTS * (index + 1) / 3 - 1);
            node.run::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            node.run::<()>(&[
                "CLUSTER",
                "ADDSLOTSRANGE",
                &first.to_string(),
                &last.to_string(),
            ]);
        }
        cluster.introduce_all();
        cluster
    }

    /// Every node's URL.
    pub fn urls(&self) -> Vec<String> {
        self.nodes.iter().map(Redis::url).collect()
    }

    /// The id by which the cluster knows a node.
    pub fn id(&self, node: usize) -> String {
        self.nodes[node].run(&["CLUSTER", "MYID"])
    }

    /// The slot of a key, and the node that starts with that slot.
    pub fn place_of(&self, key: &str) -> (usize, usize) {
        let slot: usize = self.nodes[0].run(&["CLUSTER", "KEYSLOT", key]);
        (slot, (1..3).filter(|node| slot >= SLOTS * node / 3).count())
    }

    /// Adds a replica of `primary` at the end of the nodes, and waits until it has caught up.
    pub fn add_replica(&mut self, primary: usize) {
        self.add_node();
        self.introduce_all();
        let replica = &self.nodes[self.nodes.len() - 1];
        replica.run::<()>(&["CLUSTER", "REPLICATE", &self.id(primary)]);
        wait_until("the replica is in step", || {
            (replica.run::<String>(&["INFO", "replication"])).contains("master_link_status:up")
        });
    }

    fn add_node(&mut self) -> &Redis {
        let bus = Port::free();
        self.nodes.push(Redis::start_with(&format!(
            "cluster-enabled yes\ncluster-port {bus}\ncluster-require-full-coverage no"
        )));
        self.bus_ports.push(bus);
        &self.nodes[self.nodes.len() - 1]
    }

    fn introduce_all(&self) {
        for (index, node) in self.nodes.iter().enumerate() {
            for (other, bus) in self.nodes.iter().zip(&self.bus_ports).take(index) {
                let (port, bus) = (other.port().to_string(), bus.to_string());
                node.run::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]);
            }
        }
        let is_ready = |node: &Redis| {
            let info: String = node.run(&["CLUSTER", "INFO"]);
            let known: String = node.run(&["CLUSTER", "NODES"]);
            info.contains("cluster_state:ok")
                && info.contains("cluster_slots_ok:16384")
                && known.lines().count() == self.nodes.len()
                && !known.contains("handshake")
        };
        wait_until("the cluster is ready", || self.nodes.iter().all(is_ready));
    }
}
