"""The git family: pushes and LFS uploads over HTTP, to any host."""
