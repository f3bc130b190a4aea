"""Reads the job's objects without running any of their code."""
