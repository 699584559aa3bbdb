"""Parents and children: their budgets, and sub-agents."""
