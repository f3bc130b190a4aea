"""`hangdoctor run`: starts the job, passes signals on, and sees to its end."""
