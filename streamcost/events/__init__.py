"""Decodes records into a batch of columns: ids, times, labels, costs and features."""
