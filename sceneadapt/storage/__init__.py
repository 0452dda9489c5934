"""What is kept on disk: model folders, run folders, their migrations, and outputs."""
