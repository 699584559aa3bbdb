"""Curfew enforces the budgets of AI-agent runs."""
