"""What NannyML does in the benchmark of expected performance: `expected_peer.py FILE...`"""

import json
import sys

METRICS = ["roc_auc", "recall", "precision"]


def cbpe(path):
    import nannyml as nml
    import pandas as pd

    table = pd.read_csv(path)
    columns = {"y_pred_proba": "probability", "y_pred": "flagged", "y_true": "outcome"}
    estimator = nml.CBPE(METRICS, problem_type="classification_binary", chunk_number=1, **columns)
    later = table[table.later].drop(columns="outcome").reset_index(drop=True)
    found = estimator.fit(table[~table.later]).estimate(later).filter(period="analysis").to_df()
    return [found[metric, "value"].item() for metric in METRICS]


if __name__ == "__main__":
    print(json.dumps([cbpe(path) for path in sys.argv[1:]]))
