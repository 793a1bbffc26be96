"""What `family="auto"` chooses from the evidence: scales, spikes, families, and the number of groups."""
