"""The subcommands of `motorcade-broker`, one a file."""
