"""`make bench`. Every figure is a ratio between contenders in one run; no test asserts any."""
