"""What users write (pydantic) and what Curfew's programs tell each other (msgspec).

Nothing is imported here, so that the gateway never pays for pydantic.
"""
