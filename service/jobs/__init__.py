"""Work that runs in worker processes: training, and scoring whole datasets."""
