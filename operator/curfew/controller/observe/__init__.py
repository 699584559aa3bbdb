"""What the operator sees of the cluster and of its gateways."""
