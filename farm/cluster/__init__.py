"""Sweeps on a cluster that `ray up` has launched.

`sweep` runs on the user's machine, and speaks over a `connection` to the `agent` on the head, which
submits `job` to Ray.
"""
