"""How sure the advice is: ranges, derivatives, draws of the model, and the spread of the total."""
