"""Snapshot to waits, graph and proofs. All knowledge of torch and CPython frames lives here."""
