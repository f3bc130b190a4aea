"""`hangdoctor check`: what can be seen on this machine, and how to see more."""

import sys

import typer


def command() -> None:
    """Try each source of evidence on a real process, and say how to get the ones that fail.

    It uses the Python that `hangdoctor run` would. Exits 1 if no source gives stacks.

    \b
    Example:
      hangdoctor check
    """
    from hangdoctor.check import check_sources
    from hangdoctor.entries.installed import InstalledEntries
    from hangdoctor.render.plain import visible
    from hangdoctor.run.command import meant_python

    python = meant_python()
    version, checks, has_stacks = check_sources(python)
    print(visible(f"Python {version} at {python}"), end="\n\n")
    for check in checks:
        print(f"  {'yes' if check.works else 'NO':<4} {check.source:<13} {check.gives}")
        if check.remedy:
            # Never wrapped: it may end in a command to copy.
            print(f"       {visible(check.remedy)}")
    installed = InstalledEntries()
    installed.search(sys.path)
    if installed.entries:
        print(visible(f"\nInstalled packages describe these libraries: {', '.join(installed.entries)}"))
    for problem in installed.problems.values():
        print(f"\n{visible(problem)}")
    if not has_stacks:
        print("\n`hangdoctor run` will get no stacks here, so it will seldom name a cause.")
        raise typer.Exit(1)
    is_complete = all(check.works for check in checks if check.source not in ("attach", "handover"))
    print(
        f"\n`hangdoctor run` works here{' with all its evidence' if is_complete else '. Reports say what they lack'}."
    )
