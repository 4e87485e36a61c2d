"""What agents are made of: tables, traces, schedules and acting policies."""
