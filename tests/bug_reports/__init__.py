"""Failures that users of other writers have reported in public. Each test's docstring links its report.

Those about remote stores and mounts are in tests/storage/test_through_writers.py.
"""
