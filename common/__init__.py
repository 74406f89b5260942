"""What every other folder may use: errors, wording, safe writes, locks and the machine's limits."""
