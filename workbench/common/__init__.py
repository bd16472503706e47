"""Small tools that every layer shares, and that know nothing of CUDA."""
