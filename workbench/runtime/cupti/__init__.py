"""CUPTI, NVIDIA's library for profilers, through ctypes: timestamps, counters, stall samples and instruction counts."""
