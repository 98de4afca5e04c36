"""What the workers do: one file and one Celery task for each step."""
