"""Tensor code without its Python.

A small network's time goes to Python, autograd's bookkeeping and allocation, and hardly to arithmetic. So a function
is run once while its operations are noted, backward pass and optimiser included, and from then on those operations are
played on the same memory, by one TorchScript call. This is for the CPU only.
"""
