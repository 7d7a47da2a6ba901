"""The parts of `steer` and `sweep`: the plan, its clips, their scores and the summary."""
