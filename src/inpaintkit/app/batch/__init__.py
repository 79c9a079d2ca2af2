"""Fill many files: `planner` decides each file's mask and output, and `runner` runs the jobs on worker processes."""

from inpaintkit.app.batch.planner import plan_jobs
from inpaintkit.app.batch.runner import run_jobs

__all__ = ["plan_jobs", "run_jobs"]
