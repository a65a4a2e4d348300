"""The trainer in a process of its own, so that learning never holds the interpreter that scores."""
