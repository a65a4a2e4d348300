"""A regular package, so that the stray `benchmarks` in the wheel of pyarrow 17 does not hide it."""
