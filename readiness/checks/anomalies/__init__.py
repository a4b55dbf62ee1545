"""Detectors that compare one day's statistics with those of earlier days. They are pure functions."""
