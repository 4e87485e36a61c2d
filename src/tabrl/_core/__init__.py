"""What every layer uses: labels, arrays, checks of settings, printing and the machine."""
