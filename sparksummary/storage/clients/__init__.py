"""One module per kind of remote store. Each imports its third-party client, so each is loaded on demand."""
