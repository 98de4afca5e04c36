"""What agents are given: activations, recall, drafts and exported folders."""
