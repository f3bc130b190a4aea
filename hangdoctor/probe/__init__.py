"""Runs inside the job: progress counters, and the history that stacks cannot show.

A job gets a private copy of this package from `loader`, so its modules import each other relatively. The probe must
not change the job. It owns no signal or descriptor, wraps no lock, and keeps nothing on the job's objects. It calls
only functions written in C, which it binds by `from ... import` before the job can replace them. Its one thread, the
responder, runs only where nothing else works.
"""
