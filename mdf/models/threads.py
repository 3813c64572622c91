"""How many threads LightGBM gets. Its results do not depend on that."""

import polars as pl

ROWS_PER_THREAD = 50_000  # with fewer, threads spend their time waiting for each other


def threads_for(rows: int) -> int:
    """At most as many as polars has, so that POLARS_MAX_THREADS limits both."""
    return min(pl.thread_pool_size(), 1 + rows // ROWS_PER_THREAD)
