"""Stages in Python: what their authors use, and the worker process that runs them."""
