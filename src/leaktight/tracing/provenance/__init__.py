"""The provenance of each value in a traced program: its rows, and the fitted steps that it depends on.

Code in this package only reads the user's objects. It emits no warning and consumes no random state.
"""
