"""Launch, signals, watchdog policy, teardown and saved runs."""
