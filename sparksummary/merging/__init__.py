"""The four rules, publishing, rewinds and packing. Plain ids come in; nothing here knows Spark."""
