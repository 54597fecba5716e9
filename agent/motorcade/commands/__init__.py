"""The subcommands of `motorcade`, one a module."""
