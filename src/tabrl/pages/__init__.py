"""A result as one page to send: the advice and its worth, how sure it is, and the inputs."""
