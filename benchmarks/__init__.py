"""What hangdoctor costs. `python -m benchmarks --help` lists the measures."""
