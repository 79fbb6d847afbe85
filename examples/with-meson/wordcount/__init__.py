from wordcount._count import words

__all__ = ["words"]
