"""Values that are linear in features of the state: the features, and what is learned on them."""
