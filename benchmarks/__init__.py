"""Benchmarks. Each module has `main()`, times whole processes and checks their answers."""
