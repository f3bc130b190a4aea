"""Evidence on why the ranks of a job went different ways."""
