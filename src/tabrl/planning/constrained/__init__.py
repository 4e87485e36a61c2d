"""The best policy within limits on measures, by the linear program over occupancies."""
