"""Evidence on the ranks of a job: which is slow, and why they went different ways."""
