import csv
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import polars as pl
import pytest
import siftload

SLOW = """<pipeline><dimension name="Brand"/><source input="rows"/>
    <match field="brand" dimension="Brand" unmatched="generate"/>
    <load to="out.parquet" mode="replace"/></pipeline>"""


def slow_run(**options):
    Path("slow.xml").write_text(SLOW)
    rows = pl.select(brand=pl.repeat("Acme", 600_000))
    return siftload.run("slow.xml", inputs={"rows": rows}, batch_size=8, **options)


def test_a_summary_is_what_the_command_prints():
    command = [sys.executable, "-m", "siftload", "run", "pipeline.xml", "--json", "--dry-run"]
    printed = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    summary = siftload.run("pipeline.xml", dry_run=True)
    assert summary == printed == pickle.loads(pickle.dumps(summary))
    assert "Ferant" in summary.report() and "<html" not in summary._repr_html_()


def test_each_exit_code_has_its_class_and_its_place():
    Path("short.csv").write_text("sku,brand,price\n1,a,2\n3,b\n")
    with pytest.raises(siftload.DataError) as caught:
        siftload.run("pipeline.xml", params={"feed": Path("short.csv")}, report="run.html")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.exit_code, error.code, error.file, error.line) == (
        1,
        "bad-record",
        "short.csv",
        3,
    )
    assert error.summary["loads"] == [] and "Stopped" in Path("run.html").read_text()
    with pytest.raises(siftload.PipelineError, match="no such <param>"):
        siftload.check("pipeline.xml", params={"day": 1})
    with pytest.raises(siftload.SurroundingsError, match="none.csv"):
        siftload.read("none.csv")
    with pytest.raises(TypeError, match="dryrun"):
        siftload.run("pipeline.xml", dryrun=True)
    with pytest.raises(siftload.PipelineError, match=".html"):
        siftload.run("pipeline.xml", report="prices.csv")


@pytest.mark.parametrize("kind", [str, Path])
def test_no_password_is_in_an_error(kind):
    with pytest.raises(siftload.PipelineError) as caught:
        siftload.read(kind("postgres://etl:hunter2@127.0.0.1:9/shop"))
    assert "hunter2" not in f"{caught.value} {vars(caught.value)}"


def test_ctrl_c_publishes_nothing_and_other_threads_go_on():
    # A job that a script starts in the background has this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    has_started = threading.Event()

    def interrupt():
        has_started.wait()
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        slow_run(progress=lambda records, share: has_started.set())
    assert not Path("out.parquet").exists() and len(siftload.Dimension("Brand")) == 0
    assert siftload.run("pipeline.xml")["read"] == 3


def test_a_notebook_gets_a_progress_bar(monkeypatch):
    from IPython.core.interactiveshell import InteractiveShell

    shell, drawn = InteractiveShell.instance(), []
    monkeypatch.setattr(shell, "kernel", object(), raising=False)
    monkeypatch.setattr(
        shell.display_pub, "publish", lambda data, **_: drawn.append(data["text/html"])
    )
    monkeypatch.setattr("siftload._monitor._QUIET_SECONDS", 0)
    slow_run()
    assert drawn[0].startswith("<progress") and "600,000 records" in drawn[-2] and drawn[-1] == ""


def test_warnings_and_logs_reach_python(caplog):
    Path(
        "log.xml"
    ).write_text("""<pipeline><log name="misses"/><dimension name="Brand" from="brands.csv"/>
        <source from="prices.csv"/><match field="brand" dimension="Brand" log="misses"/></pipeline>""")
    with pytest.warns(siftload.PipelineWarning, match="no <load>"):
        siftload.run("log.xml")
    assert "Ferant" in caplog.text


def test_a_decision_reaches_the_stored_rows_and_can_be_undone():
    def stored():
        return siftload.read("out/prices").collect().column("brand_id").to_list()

    siftload.run("pipeline.xml")
    assert siftload.review("pipeline.xml", to="review.csv", show="sku")[0]["shown"] == {
        "sku": "009"
    }
    [row] = csv.DictReader(Path("review.csv").read_text("utf-8-sig").splitlines())
    with open("review.csv", "w") as sheet:
        csv.writer(sheet).writerows([row.keys(), {**row, "decision": "1"}.values()])
    assert siftload.apply("pipeline.xml", "review.csv")["synonyms"] == 1
    assert siftload.rematch("pipeline.xml")["tables"][0]["changed"] == 1 and stored() == [1, 2, 1]
    assert len(siftload.review("pipeline.xml", decided=True)) == 1
    siftload.undo("pipeline.xml", "Brand", "Ferant")
    siftload.rematch("pipeline.xml")
    assert stored() == [1, 2, None]
