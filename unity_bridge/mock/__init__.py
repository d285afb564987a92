"""A stand-in for a headless Unity build. It imports no other package, so it is an independent witness of `wire`."""
