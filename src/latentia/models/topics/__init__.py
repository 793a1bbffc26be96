"""pLSA and LDA."""
