"""Python stacks, from py-spy or from the process itself."""

# Names the py-spy program to use.
PY_SPY_VARIABLE = "HANGDOCTOR_PY_SPY"
