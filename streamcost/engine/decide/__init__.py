"""From scores to flags: the cost rule, a recall target, review budgets, and the reasons for a flag."""
