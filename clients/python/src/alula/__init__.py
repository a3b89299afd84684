"""Alula for SQLAlchemy, ibis and Superset. Each finds this package by itself, given an `alula://` URL."""
