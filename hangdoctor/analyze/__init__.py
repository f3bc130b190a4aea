"""From a Snapshot to waits, the wait-for graph and proofs."""
