"""Merge on Spark's executors. They read the staged files and apply the rules, and the driver publishes.

Every task is a pure function of files' listed bytes, and writes nothing, so Spark may retry it freely.
"""
