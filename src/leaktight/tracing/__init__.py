"""`run` and `watch`: trace the actual rows of a program, without changing its behaviour.

`instrumentation` inserts hooks into user code. `tracer` receives their calls, and `tracker` turns them into operations.
`handlers` compute the `provenance` of each result and log events. `postrun` audits the tables of the final evaluation,
and `report_builder` applies the code checks.
"""
