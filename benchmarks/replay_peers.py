"""What the peers do in the replay benchmark: `replay_peers.py TOOL FILE`. Each prints its quarters."""

import sys


def _read(path):
    import pandas as pd

    table = pd.read_csv(path, parse_dates=["time"], engine="pyarrow")
    table["time"] = table["time"].astype("datetime64[ns]")
    return table, [name for name in table if name.startswith("x")], table["time"].dt.to_period("Q")


def nannyml(path):
    import nannyml as nml

    table, features, quarter = _read(path)
    reference, later = table[quarter == quarter[0]], table[quarter != quarter[0]].reset_index(drop=True)
    by_quarter = {"timestamp_column_name": "time", "chunk_period": "Q"}
    auc = nml.PerformanceCalculator(
        ["roc_auc"], "outcome", "classification_binary", y_pred_proba="probability", **by_quarter
    )
    drift = nml.UnivariateDriftCalculator(features, continuous_methods=["kolmogorov_smirnov"], **by_quarter)
    return min(len(each.fit(reference).calculate(later).to_df()) for each in (auc, drift))


def evidently(path):
    from evidently import DataDefinition, Dataset, Report
    from evidently.metrics import ValueDrift

    table, features, quarter = _read(path)
    definition = DataDefinition(numerical_columns=features)
    reference, *later = (
        Dataset.from_pandas(rows[features], definition) for _, rows in table.groupby(quarter)
    )
    report = Report([ValueDrift(column=name, method="ks") for name in features])
    return 1 + len([report.run(rows, reference).dict() for rows in later])


def duckdb(path):
    import duckdb

    bins = duckdb.execute(
        """SELECT date_trunc('quarter', time), floor(probability * 15), count(*), sum(probability),
        sum(outcome) FROM read_csv($path) GROUP BY ALL""",
        {"path": path},
    )
    return len({row[0] for row in bins.fetchall()})


if __name__ == "__main__":
    print(globals()[sys.argv[1]](sys.argv[2]))
