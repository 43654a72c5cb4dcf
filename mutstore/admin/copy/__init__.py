"""`mutstore copy`: backs a store up, updates a backup, or moves a store between a file and Cassandra.

Start with command.py. samples.py copies the versions, and unversioned.py the settings, files and jobs. checkpoints.py
lets a copy resume, and switchover.py deletes what an update replaced in the target.
"""
