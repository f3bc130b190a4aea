"""Notices that a job's steps have become slower, and samples where their time goes."""
