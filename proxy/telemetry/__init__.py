"""Exporting the decision log over OTLP, and Prometheus metrics."""
