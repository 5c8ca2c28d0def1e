"""Runs a cluster under faults, and checks its promises afterwards."""
