"""Evidence for the advice on data loading."""
