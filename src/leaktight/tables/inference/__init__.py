"""Inference of each column's type, and of the parser that each table needs for it."""
