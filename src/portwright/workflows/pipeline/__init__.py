"""The pipeline of `build`: prepare, build, repair, audit, test, deliver."""
