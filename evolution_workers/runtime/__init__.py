"""What the threads of one process share: the ledger, the provider, caches and plugins."""
