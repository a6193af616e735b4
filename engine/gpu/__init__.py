"""Growing trees on an NVIDIA GPU. Nothing else imports cupy or numba.cuda, and nothing imports this until asked."""
