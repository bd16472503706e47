"""Where a profile's counters come from: CUPTI, or Nsight Compute."""
