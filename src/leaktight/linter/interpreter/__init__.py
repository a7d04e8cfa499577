"""An abstract interpreter of Python: statements, expressions, calls and imports."""
