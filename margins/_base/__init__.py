"""What every layer shares: errors, input checks, kernels and the standard dual."""
