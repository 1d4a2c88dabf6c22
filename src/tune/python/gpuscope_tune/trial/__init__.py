"""Seeds a PyTorch program, times its steps and samples its results, from within it."""
