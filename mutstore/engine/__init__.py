"""Runs a function over many items of work: on threads, in local processes or on Spark.

An engine has two operations. `map` gives each item's result, in order. `shuffle` lets each item send parcels of bytes
to numbered buckets, which are then the items of further work. The functions must be pure, since an item may run twice.
Work never asks which engine runs it, only what it needs to know, such as `sending_is_costly`.

Start with `Engine` in pool.py. `open_engine` in choice.py picks between it and spark.py.
"""
