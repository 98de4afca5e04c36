"""The Celery tasks: one for each step, and a file for each queue."""
