"""The resources that users write, as pydantic models."""
