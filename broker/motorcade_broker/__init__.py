"""Runs and configures brokers, and enrols vehicles."""
