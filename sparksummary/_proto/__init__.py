"""Code generated from proto/ by `python proto/generate.py`."""
