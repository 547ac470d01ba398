"""Performance benchmarks, each measured with its baseline on the local machine."""
