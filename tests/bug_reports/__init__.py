"""Failures that users of other writers have reported in public. Each test's docstring links its report."""
