"""Recording a function's tensor operations once, and playing them back without running its Python.

A small network's time goes to Python, autograd's bookkeeping and allocation, and hardly to arithmetic. So a function is
run once while its operations are recorded, backward pass and optimiser included. From then on those operations are
played on the same memory, by one TorchScript call. This is for the CPU only.
"""
