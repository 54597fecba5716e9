"""Federated learning among vehicles that price their data in coalitions.

`value`, `game`, `market` and `route` are pure functions, and import no protocol. Equations are
those of Hui et al., "Value-Aware Collaborative Data Pricing for Federated Learning in Vehicular
Networks".
"""
