"""Answers the supervisor's requests from inside the job."""
