"""The subcommands of `motorcade-hil`, one a module."""
