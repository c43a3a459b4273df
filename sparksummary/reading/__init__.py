"""Files to events and tables, with damage reports."""
