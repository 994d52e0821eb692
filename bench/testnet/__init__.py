"""Networks for tests and benchmarks, made on one machine."""
