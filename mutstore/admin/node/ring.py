"""Where the local nodes listen, and the cassandra.yaml that makes them one cluster."""

from typing import Any, NamedTuple

HOST = "127.0.0.1"


class Ring(NamedTuple):
    """What a cluster's nodes share. All use the same ports, each on a loopback address of its own."""

    name: str
    nodes: int
    storage_port: int

    @property
    def hosts(self) -> list[str]:
        return [f"127.0.0.{number}" for number in range(1, self.nodes + 1)]

    def configuration(self, host: str, port: int) -> dict[str, Any]:
        seeds = ",".join(f"{seed}:{self.storage_port}" for seed in (self.hosts if self.nodes > 1 else [host]))
        settings = {
            "cluster_name": self.name,
            "num_tokens": 1,
            "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
            "endpoint_snitch": "SimpleSnitch",
            "seed_provider": [
                {"class_name": "org.apache.cassandra.locator.SimpleSeedProvider", "parameters": [{"seeds": seeds}]}
            ],
            "listen_address": host,
            "rpc_address": host,
            "storage_port": self.storage_port,
            "native_transport_port": port,
            # No replica is on another machine, so a write is acknowledged only once it is on disk.
            "commitlog_sync": "batch",
            # The default takes a megabyte of heap for each table written to, however little it holds.
            "memtable_allocation_type": "offheap_objects",
            "auto_snapshot": False,
            # Both would write down keys, which are samples' names.
            "key_cache_save_period": "0s",
            "top_partitions_enabled": False,
            "storage_compatibility_mode": "NONE",
        }
        if self.nodes > 1:
            # Seeds with equal shares of the ring fixed beforehand can start all at once, and in any order.
            settings["initial_token"] = str(-(2**63) + 2**64 * (2 * self.hosts.index(host) + 1) // (2 * self.nodes))
        return settings
