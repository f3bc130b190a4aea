"""`hangdoctor run`: starts the job, passes signals on, and ends it when asked to."""
