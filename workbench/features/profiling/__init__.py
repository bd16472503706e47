"""Profiles kernels with the GPU's counters or on the CPU, and ranks the advice by what was measured."""
