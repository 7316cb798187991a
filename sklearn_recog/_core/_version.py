__version__ = "0.1.0"

# Raise this, and migrate in `ImageEstimator.__setstate__`, when fitted state changes.
MODEL_FORMAT = 1
