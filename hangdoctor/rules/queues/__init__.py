"""Hangs on queues, events and futures."""
