"""Reading and writing: paths, users' files, and the artifacts between steps."""
