"""What the tests and the benchmarks share: real servers on loopback, and TPC-H."""
