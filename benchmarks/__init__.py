"""Speed beside the peers. Run `make bench`, with nothing else on the machine."""
