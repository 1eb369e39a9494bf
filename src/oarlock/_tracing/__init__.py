"""Tracing Python once into a *script*: calls of the API, with branches and loops, for any sizes.

A script is not a graph. Running it calls the API again, so it has eager mode's meaning by
construction, and each straight stretch of it is captured and replayed for the shapes that come.
"""
