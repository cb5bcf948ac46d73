"""The sides of `cargo xtask bench bucket ray`: remote.py JOB DIR [ARGUMENT...]."""

import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from peers import FIRST_GENERATED_ID, spellings

MATCH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "match.xml")
# Ray takes about this much for its store on a machine of 8 GiB.
STORE_BYTES = 2 << 30


def bucket() -> Any:
    from pyarrow import fs

    endpoint, region = os.environ["AWS_ENDPOINT_URL"], os.environ["AWS_REGION"]
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


def clear(*urls: str) -> None:
    from pyarrow import fs

    files = bucket()
    for path in (url.removeprefix("s3://") for url in urls):
        if files.get_file_info(path).type == fs.FileType.File:
            files.delete_file(path)
        else:
            files.delete_dir_contents(path, missing_dir_ok=True)


def upload(local: str, url: str) -> None:
    from pyarrow import fs

    clear(url, f"{url}.state")
    fs.copy_files(
        os.path.abspath(local), url.removeprefix("s3://"), destination_filesystem=bucket()
    )


def download(url: str, local: str) -> None:
    from pyarrow import fs

    fs.copy_files(url.removeprefix("s3://"), os.path.abspath(local), source_filesystem=bucket())


def match_ray_data(out: str) -> None:
    """The match job: one pass finds the new brands, and a second gives all rows their ids."""
    import polars as pl
    import pyarrow as pa
    import pyarrow.csv
    import ray

    types = {"sku": pa.string(), "price": pa.decimal128(12, 2), "updated": pa.date32()}
    known = {name: spellings(name) for name in ("brand", "category", "colour")}

    def read(columns: list[str]) -> Any:
        convert = pyarrow.csv.ConvertOptions(
            column_types=types, include_columns=columns, strings_can_be_null=True
        )
        parse = pyarrow.csv.ParseOptions(newlines_in_values=True)
        return ray.data.read_csv(
            os.path.abspath("feed.csv"), convert_options=convert, parse_options=parse
        )

    def misses(batch: Any) -> Any:
        brands = pl.DataFrame(batch).drop_nulls().unique(maintain_order=True)
        return brands.join(
            known["brand"], left_on="brand", right_on="name", how="anti", maintain_order="left"
        ).to_arrow()

    found = read(["brand"]).map_batches(misses, batch_format="pyarrow", batch_size=None)
    batches = found.iter_batches(batch_format="pyarrow", batch_size=None)
    new = pl.concat([pl.DataFrame(batch) for batch in batches]).unique(maintain_order=True)
    numbered = new.select(id=pl.int_range(pl.len()) + FIRST_GENERATED_ID, name="brand")
    known["brand"] = pl.concat([known["brand"], numbered])

    def match(batch: Any) -> Any:
        feed, colour, price = pl.DataFrame(batch).lazy(), known["colour"], pl.col("price")
        for name in ("brand", "category"):
            feed = feed.join(
                known[name].lazy().rename({"id": f"{name}_id", "name": name}), on=name, how="left"
            )
        to_id = pl.element().replace_strict(colour["name"], colour["id"], default=None)
        band = pl.when(price < 10).then(1).when(price < 50).then(2).when(price < 200).then(3)
        rows = feed.select(
            *("sku", "title", "price", "qty", "updated", "brand_id", "category_id"),
            colour_ids=pl.col("colours").str.split("|").list.eval(to_id),
            band_id=band.otherwise(4).cast(pl.Int64),
        )
        return rows.collect().to_arrow()

    read([]).map_batches(match, batch_format="pyarrow", batch_size=None).write_parquet(
        os.path.abspath(out)
    )


def timed(jobs: dict[str, Callable[[str], object]], runs: int) -> dict[str, float]:
    """Runs the jobs in turn, after one round that is not counted, and prints their medians."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(runs + 1):
        for name, job in jobs.items():
            out = "ray-" + name.lower().replace(" ", "-").replace(",", "")
            for folder in (out, f"{out}.state"):
                shutil.rmtree(folder, ignore_errors=True)
            start = time.perf_counter()
            job(out)
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(own[1:]) for name, own in times.items()}
    for name, own in times.items():
        print(f"  {name:<32}{medians[name]:>9.2f}{min(own[1:]):>8.2f} to {max(own[1:]):.2f}")
    return medians


def race_on_ray(runs: str, new_brands: str) -> None:
    """Both run on one cluster that has been started, so that neither pays for that."""
    import ray
    import siftload
    import siftload.ray

    ray.init(include_dashboard=False, object_store_memory=STORE_BYTES, log_to_driver=False)
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order, context.enable_progress_bars = True, False

    def ours(run: Callable[..., Any]) -> Callable[[str], object]:
        return lambda out: run(MATCH, params={"dir": os.getcwd(), "out": os.path.abspath(out)})

    print(f"\n{'match job on Ray':<34}{'seconds':>9}{'range':>15}")
    jobs = {
        "siftload": ours(siftload.ray.run),
        "Ray Data": match_ray_data,
        "siftload alone": ours(siftload.run),
    }
    seconds = timed(jobs, int(runs))
    print(f"  => {seconds['Ray Data'] / seconds['siftload']:.2f} × as fast as Ray Data")
    coordinator_costs(int(runs), new_brands)


def coordinator_costs(runs: int, new_brands: str) -> None:
    """Prints its own CPU time, from the differences between runs that differ in one thing."""
    import siftload.ray

    def cost(feed: str, tasks: int) -> tuple[float, Any]:
        places = {"dir": os.getcwd(), "out": os.path.abspath("ray-costs"), "feed": feed}
        times = []
        for _ in range(runs):
            for folder in ("ray-costs", "ray-costs.state"):
                shutil.rmtree(folder, ignore_errors=True)
            start = time.process_time()
            summary = siftload.ray.run(
                MATCH, params=places, task_bytes=os.path.getsize(feed) // tasks + 1
            )
            times.append(time.process_time() - start)
        return statistics.median(times), summary

    with open("feed.csv", "rb") as feed, open("tenth.csv", "wb") as tenth:
        tenth.write(feed.read(os.path.getsize("feed.csv") // 10).rpartition(b"\n")[0] + b"\n")
    (usual, summary), (divided, _) = cost("feed.csv", 10), cost("feed.csv", 1010)
    (short, of_short), (growing, of_growing) = cost("tenth.csv", 10), cost(new_brands, 10)
    new = of_growing["dimensions"][0]["new_values"] - summary["dimensions"][0]["new_values"]
    print(f"\nthe coordinator's CPU time: {usual:.2f} s for the match job in 10 tasks, and")
    print(f"  {(divided - usual):.2f} ms for each further task, over its three rounds")
    print(f"  {(growing - usual) / new * 1e6:.2f} µs for each new value")
    print(f"  {(usual - short) / (summary['read'] - of_short['read']) * 1e9:.1f} ns for each row")


JOBS: dict[str, Callable[..., None]] = {
    "clear": clear,
    "upload": upload,
    "download": download,
    "race-on-ray": race_on_ray,
}

if __name__ == "__main__":
    os.chdir(sys.argv[2])
    JOBS[sys.argv[1]](*sys.argv[3:])
