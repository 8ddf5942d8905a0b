"""The benchmark suite. docs/benchmarks.md has the method and the results."""
