"""Advice on how fast a job goes."""
