from norms._norms import euclidean, team_size

__all__ = ["euclidean", "team_size"]
