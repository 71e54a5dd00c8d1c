"""Adds the options."""
