- id: leaktight
  name: leaktight lint
  description: Find data leakage in scripts and notebooks, without running them.
  entry: leaktight lint
  language: python
  types_or: [python, jupyter]
  # One call reports a shared helper once, and it uses all cores by itself.
  require_serial: true
