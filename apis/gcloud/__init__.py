"""The Google Cloud family: its REST APIs, their batches, and gRPC."""
