"""Watching a job and reacting to a hang, for `run`, `attach` and the sidecar."""
