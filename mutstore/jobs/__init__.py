"""The queue of background jobs, and the workers that run them. The caller says what a job does, with a `JobKind`.

Start with `queue`, which has a job's entry and its states. `worker` claims and runs jobs, `completion` ends them, and
`status` looks at one or waits for it. `roster` starts a worker when none is running, and `expiry` deletes old jobs.
"""
