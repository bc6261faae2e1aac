"""Eviction policies that serve as yardsticks."""
