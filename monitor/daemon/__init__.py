"""The running monitor.

`daemon` owns the threads, `runtime` holds what is made from the settings, `feeds` has the ways in which
events arrive, and `http` has the routes.
"""
