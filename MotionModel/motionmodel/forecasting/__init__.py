"""Forecasting breathing signals and motion states, learning as they arrive."""
