"""The `sparksummary` command. Each subcommand is the `command` of a module named after it."""
