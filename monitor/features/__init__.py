"""The features of predictions: their names and values, and which of them are watched for drift."""
