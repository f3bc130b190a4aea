"""Calls of `torch.distributed` in which a rank may wait for another without the flight recorder showing it."""

# gloo runs these on the calling thread, and gives them no sequence number.
UNRECORDED_CALLS = frozenset({"send", "recv", "monitored_barrier"})
# The method of what `isend`, `irecv` and `async_op=True` return, and of a store. It has no Python frame.
WORK_WAIT = "wait"
