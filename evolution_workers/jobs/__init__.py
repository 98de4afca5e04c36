"""The job queue: dispatch, leases, retries, sweeping and paid model calls. It holds no rule."""
