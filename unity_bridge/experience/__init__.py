"""This package holds what agents see and do as whole arrays, and the buffers that store them."""
