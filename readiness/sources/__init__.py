"""Where records come from: files, Redis streams, pushed lines and supplied reads.

A *supplied read* is the records of one source, which the caller read itself and passes in.
"""
