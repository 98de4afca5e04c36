"""The evaluation gate's step, and the optimizer, which both run the user's cases."""
