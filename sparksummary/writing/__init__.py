"""The writers, their buffers and their flushing."""
