"""All that hangdoctor knows of other people's code, for live and pasted evidence alike. Data and pure functions."""
