"""Services: the Python functions that a vehicle runs for itself and its neighbours."""

from motorcade.services.registry import Service, load_services, service

__all__ = ["Service", "load_services", "service"]
