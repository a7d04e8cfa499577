"""Handlers of library calls: each computes an abstract result, and emits the events of the call."""
