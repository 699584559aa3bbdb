"""Curfew against the SDKs, frameworks and servers that others wrote."""
