"""Analyses that run after the program ends: the audit of its final evaluation, costs, and declared groups."""
