"""The modules of the benchmark scripts."""
