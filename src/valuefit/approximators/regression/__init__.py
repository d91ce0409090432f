"""scikit-learn's regressors as value functions, and as plain arrays for the model file."""
