"""On two nodes, a run gives what it does on one machine."""

import random
from pathlib import Path

import polars as pl
import pytest
import ray
import siftload
import siftload.ray
from ray.cluster_utils import Cluster

NODE = {"num_cpus": 1, "object_store_memory": 200 << 20}
PIPELINE = """<pipeline state="${out}/state" skip-loaded="true">
    <param name="in"/><param name="out"/><param name="db"/>
    <dimension name="Brand"/><rejects to="${out}/rejects.csv"/>
    <source from="${in}/*.csv"><field name="qty" type="integer"/></source>
    <match field="brand" dimension="Brand" unmatched="generate"/>
    <load to="${out}/all" mode="append"/>
    <load to="${out}/stock" mode="auto-correct" key="supplier, sku" partition-by="supplier"/>
    <load to="${out}/latest" mode="auto-correct" key="sku"/>
    <load to="${db}#stock" mode="auto-correct" key="sku"/></pipeline>"""


@pytest.fixture(scope="module")
def cluster():
    # The first node only coordinates, so that any task is lost with a node that can be removed.
    cluster = Cluster(True, head_node_args={**NODE, "num_cpus": 0, "include_dashboard": False})
    cluster.add_node(**NODE)
    cluster.add_node(**NODE)
    ray.init(address=cluster.address)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


def feed(night, rows):
    pick = random.Random(night).randrange
    lines = (
        f'{pick(rows)},s{pick(5)},Brand {pick(row // 50 + 1)}/{pick(night + 1)},{pick(500) or "x"},"a\nb"\n'
        for row in range(rows)
    )
    return "sku,supplier,brand,qty,note\n" + "".join(lines)


def play(bucket, run, name, **options):
    places = {"in": f"{bucket.url}/in", "out": f"{bucket.url}/{name}", "db": f"{name}.sqlite"}
    summary = run("p.xml", params=places, **options)
    tables = [pl.read_delta(f"{places['out']}/{table}") for table in ("all", "stock", "latest")]
    tables.append(pl.DataFrame(siftload.read(f"{name}.sqlite#stock")))
    counts = [{**load, "to": None} for load in summary["loads"]]
    counts += [summary[key] for key in ("read", "kept", "rejected", "matches", "dimensions")]
    files = [bucket.get(f"{name}/{key}") for key in ("state/brand.ids", "rejects.csv")]
    return counts, files, [table.sort(pl.all()).rows() for table in tables]


def test_nights_on_a_cluster_that_loses_a_node(cluster, bucket):
    Path("p.xml").write_text(PIPELINE)
    nodes = list(cluster.worker_nodes)

    def lose_a_node(records, share):
        if records > 15_000 and len(nodes) == 2:
            cluster.remove_node(nodes.pop(), allow_graceful=False)

    for night, progress in enumerate([False, lose_a_node]):
        bucket.put(f"in/{night}-large.csv", feed(night, 60_000))
        bucket.put(f"in/{night}-small.csv", feed(night + 2, 100))
        spread = play(bucket, siftload.ray.run, "spread", task_bytes=60_000, progress=progress)
        assert spread == play(bucket, siftload.run, "alone")
    assert len(nodes) == 1
    assert len([key for key in bucket.listing() if key.startswith("spread/all/part-")]) > 50


def test_local_files_are_found_by_their_relative_paths(cluster):
    assert siftload.ray.run("pipeline.xml")["loads"][0]["inserted"] == 3
    Path("prices.csv").write_text("sku,brand,price\n1,Bolt,1\n2,Bolt,1,too many\n")
    with pytest.raises(siftload.DataError, match="^prices.csv, line 3"):
        siftload.ray.run("pipeline.xml", task_bytes=10)


def test_check_refuses_what_cannot_be_spread():
    assert siftload.ray.check("pipeline.xml") == []
    siftload.run("pipeline.xml")
    with pytest.raises(
        siftload.PipelineError, match="cannot be spread over a cluster, since tasks take files"
    ):
        siftload.ray.check("pipeline.xml", params={"feed": "out/prices"})
