"""Instrument user code with hooks that report each operation without changing its result.

This package imports no numerical library, because a script may set their thread counts before importing them.
"""
