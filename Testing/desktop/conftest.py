"""These tests run inside desktop Slicer, which ``python -m Testing.desktop`` starts. Plain pytest leaves them out."""

collect_ignore_glob = ["*.py"]
