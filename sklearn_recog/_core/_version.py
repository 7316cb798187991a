__version__ = "0.2.0"

# Raise this, and migrate in `ImageEstimator.__setstate__`, when fitted state changes.
MODEL_FORMAT = 1
