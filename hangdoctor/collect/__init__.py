"""Live processes to Snapshot."""
