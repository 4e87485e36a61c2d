"""Tables in and out: one reader and one writer for models, policies, logs and results."""
