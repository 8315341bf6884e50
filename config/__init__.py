"""Shipped data: presets, command packs and services."""
