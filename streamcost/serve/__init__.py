"""The loop that drives an engine, and the HTTP server and Prometheus metrics beside it."""
