"""The task protocol: choosing a server, and serving neighbours."""
