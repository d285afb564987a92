"""The mock's scenes, one in each file. `mock/catalog.py` lists them."""
