"""A simulated hospital, for `cdi-monitor demo`, the tests and the benchmarks."""
