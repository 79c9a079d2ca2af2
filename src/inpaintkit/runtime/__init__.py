"""Process-level support: JIT compilation, SIMD, threads, worker processes, progress and logging."""
