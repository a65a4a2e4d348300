"""Backtests: a file of history, with its labels delayed as they were in life."""
