"""An assessment as Prometheus metrics."""
