"""Sets the agent up as a system service, and takes it away again."""
