"""What a topic model's fit has of its own: its starts and its criterion."""
