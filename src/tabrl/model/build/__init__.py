"""A builder for each way of giving a model."""
