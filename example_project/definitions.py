import math
from collections import defaultdict
from pathlib import Path

import dagster as dg
import pyarrow as pa

from pz_dagster import load_definitions


@dg.asset(io_manager_key="pz_io", group_name="tea_shop", kinds={"python"})
def churn_score(sales: pa.Table) -> pa.Table:
    """How unlikely a customer's present silence is, given how often they have ordered."""
    times = defaultdict(list)
    for order in sales.select(["customer_id", "ordered_at"]).to_pylist():
        times[order["customer_id"]].append(order["ordered_at"])
    first, last = min(map(min, times.values())), max(map(max, times.values()))
    orders_missed = [len(own) * (last - max(own)) / (last - first) for own in times.values()]
    scores = [round(1 - math.exp(-missed), 2) for missed in orders_missed]
    return pa.table({"customer_id": list(times), "score": scores})


defs = dg.Definitions.merge(
    load_definitions(Path(__file__).parent), dg.Definitions(assets=[churn_score])
)
