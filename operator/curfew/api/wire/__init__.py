"""What Curfew's programs tell each other, as msgspec structs."""
