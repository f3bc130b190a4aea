"""Source files of the job: their text, and what their syntax says about a line."""
