"""Sparse coding: the LASSO solver, dictionary learning, and what is built on them."""

from genbound.sparse.encoder import Encoder, Encoding, encode, warm_up
from genbound.sparse.learning import LearnedDictionary, learn_dictionary

__all__ = ["Encoder", "Encoding", "LearnedDictionary", "encode", "learn_dictionary", "warm_up"]
