"""Bytes only: checksums, records, scalar columns and file names."""
