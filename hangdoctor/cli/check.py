"""`hangdoctor check`: what can be seen on this machine, and how to see more."""

import typer


def command() -> None:
    """Try each source of evidence on a real process, and say how to get the ones that fail.

    It uses the Python that `hangdoctor run` would. Exits 1 if no source gives stacks.

    \b
    Example:
      hangdoctor check
    """
    from hangdoctor.check import try_sources
    from hangdoctor.render.plain import visible
    from hangdoctor.run.command import meant_python

    python = meant_python()
    version, trials, has_stacks = try_sources(python)
    print(visible(f"Python {version} at {python}"), end="\n\n")
    for trial in trials:
        print(f"  {'yes' if trial.works else 'NO':<4} {trial.source:<13} {trial.gives}")
        if trial.remedy:
            # Never wrapped: it may end in a command to copy.
            print(f"       {visible(trial.remedy)}")
    if not has_stacks:
        print("\n`hangdoctor run` will get no stacks here, so it will seldom name a cause.")
        raise typer.Exit(1)
    whole = all(trial.works for trial in trials if trial.source not in ("attach", "handover"))
    print(f"\n`hangdoctor run` works here{' with all its evidence' if whole else '. Reports say what they lack'}.")
