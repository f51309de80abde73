"""What a model predicts: the label, its weights, its loss, its calibration and its metrics."""
