"""Planners: pure functions from array shapes, dtypes and keywords to a validated `Plan`."""
