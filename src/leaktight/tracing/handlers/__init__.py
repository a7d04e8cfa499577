"""One handler per effect of a library call. `dispatch` selects the handler of each operation.

A handler returns the provenance of the operation's result, or None to leave that unchanged. It only reads the
user's objects, emits no warning and consumes no random state.
"""
