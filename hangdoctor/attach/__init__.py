"""`hangdoctor attach`: watches a job that is already running."""
