import fcntl
import os


def lock(file):
    fcntl.flock(file, fcntl.LOCK_EX)
    return os.getuid()
