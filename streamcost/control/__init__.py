"""The commands that act on an engine's state: undo, explain and forget, and how they reach a daemon."""
