import sys

from primes._sieve import count_below

__all__ = ["count_below"]


def main():
    print(count_below(int(sys.argv[1])))
