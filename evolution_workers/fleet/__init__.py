"""Worker processes: the Celery app, intake and the sweeper."""
