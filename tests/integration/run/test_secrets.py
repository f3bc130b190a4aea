"""No secret of a job reaches a saved file, stderr, a CI annotation or the notify command."""

import sys

SECRET = "sunflower"
PROGRAM = """
    import fcntl, subprocess, sys
    secret = os.environ["MADE_UP"]
    threading.excepthook = lambda _: None
    def upload():
        try:
            raise OSError(f"cannot reach amqp://guest:{secret}/#1@broker.example")
        except OSError as error:
            raise RuntimeError(f"refused\\nCookie: id={secret}\\n" + "and so on " * 90) from error
    (thread := threading.Thread(target=upload, name=f"pw={secret}")).start(); thread.join()
    threading.Thread(target=time.sleep, args=(99,), name=f"https://{secret}@host", daemon=True).start()
    subprocess.Popen(["sh", "-c", f"sleep 99; echo {secret}"])
    path = f"password={secret}.lock"
    holder = "import fcntl, sys, time; fcntl.flock(f := open(sys.argv[1], 'w'), fcntl.LOCK_EX); print(); time.sleep(99)"
    subprocess.Popen([sys.executable, "-uc", holder, path, secret], stdout=subprocess.PIPE).stdout.readline()
    settings = dict(api_key="sunflower", eos_token="</s>", key="score"); fcntl.flock(open(path), fcntl.LOCK_EX)
"""


def test_nothing_that_a_run_leaves_behind_has_a_secret(jobs):
    flags = ("--ci", "--all", "--stall-timeout", "1", "--busy-timeout", "1", "--report-dir", "reports")
    notify = ("--notify", 'echo "$HANGDOCTOR_HEADLINE" > reports/notified')
    command = (sys.executable, jobs.script(PROGRAM), "--lr", "0.1", "-u", f"me:{SECRET}", "--passphrase", SECRET)
    variables = {"MADE_UP": SECRET, "GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": jobs.folder / "reports/summary"}

    job = jobs.hangdoctor("run", *flags, *notify, "--", *command, env=variables)

    assert job.finish() == 124
    saved = {path.name: path.read_text() for path in (jobs.folder / "reports").rglob("*") if path.is_file()}
    assert saved.keys() >= {"snapshot.json", "report.json", "report.html", "junit.xml", "summary", "notified"}
    assert [name for name, text in (saved | {"stderr": job.err}).items() if SECRET in text] == []
    assert jobs.report()["command"][2:] == ["--lr", "0.1", "-u", "me:***", "--passphrase", "***"]
    for kept in (
        "guest:***@broker.example",
        "Cookie: ***",
        "https://***@host",
        '["sh","-c","sleep ..."]',
        "</s>",
        "password=***",
        "holder_command",
    ):
        assert kept in saved["snapshot.json"]
