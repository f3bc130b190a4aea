"""What every hook needs: the event log, the counters, and patching."""
