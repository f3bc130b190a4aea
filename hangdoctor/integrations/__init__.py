"""hangdoctor inside other programs: pytest, IPython and `watch()`. A sidecar process does the watching."""
