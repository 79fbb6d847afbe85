"""Real work for each package, timed on the target. code_speed.py runs this in Windows CPython."""

import importlib
import json
import random
import subprocess
import sys
import time

ROUNDS, SECONDS = 7, 0.25
_random = random.Random(0)
WORDS = ["".join(_random.choices("etaoinshrdlu<&", k=_random.randint(2, 9))) for _ in range(3000)]
TEXT = " ".join(_random.choices(WORDS, k=60_000))
DATA = TEXT.encode()
ROWS = [
    {"id": n, "name": WORDS[n], "score": n / 7, "tags": WORDS[n : n + 4], "ok": n % 2 == 0}
    for n in range(2500)
]


def markupsafe(m):
    return lambda: (m.escape(TEXT), list(map(m.escape, WORDS)))


def mmh3(m):
    return lambda: (m.hash(DATA), m.hash128(DATA), list(map(m.hash, WORDS)))


def regex(m):
    patterns = [m.compile(p) for p in (r"\b(\w+)\s+\w*t\b", r"[aeiou]{2,}\w", r"(?i)(?<=s)HR|dlu")]
    return lambda: [pattern.findall(TEXT) for pattern in patterns]


def msgpack(m):
    return lambda: m.unpackb(m.packb(ROWS))


def ujson(m):
    return lambda: m.loads(m.dumps(ROWS))


simplejson = rapidjson = ujson


def bitarray(m):
    bits, needle = m.bitarray(DATA), m.bitarray("1011001110")
    return lambda: ((bits ^ (bits >> 3)).count(), bits[:400_000:3], bits[:200_000].count(needle))


def brotli(m):
    return lambda: m.decompress(m.compress(DATA, quality=5))


def lz4(_):
    frame = importlib.import_module("lz4.frame")
    return lambda: [frame.decompress(frame.compress(DATA, level)) for level in (0, 4)]


def xxhash(m):
    words = [word.encode() for word in WORDS]
    return lambda: (m.xxh64(DATA), m.xxh3_128(DATA), list(map(m.xxh32_intdigest, words)))


def kiwisolver(m):
    def solve():
        solver, xs = m.Solver(), [m.Variable() for _ in range(60)]
        for n in range(1, len(xs)):
            solver.addConstraint(xs[n] >= xs[n - 1] + 1)
            solver.addConstraint((xs[n] == n * 3 % 17) | "weak")
        solver.updateVariables()

    return solve


def multidict(m):
    pairs = [(word, n) for n, word in enumerate(WORDS)]

    def work():
        for kind in (m.MultiDict, m.CIMultiDict):
            table = kind(pairs)
            list(map(table.getall, WORDS))

    return work


def hiredis(m):
    words = [word.encode() for word in WORDS]
    reply = b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)

    def work():
        reader = m.Reader()
        reader.feed(reply)
        return reader.gets(), m.pack_command(("MSET", *WORDS))

    return work


def msgspec(m):
    return lambda: [codec.decode(codec.encode(ROWS)) for codec in (m.json, m.msgpack)]


def ciso8601(m):
    stamps = [f"20{n % 90 + 10}-0{n % 9 + 1}-1{n % 9}T12:30:45.{n:06}+02:00" for n in range(5000)]
    return lambda: list(map(m.parse_datetime, stamps))


def zopfli(_):
    zlib = importlib.import_module("zopfli.zlib")
    return lambda: zlib.compress(DATA[:30_000], numiterations=3)


def fastest(name, folder):
    """The least seconds for one call, with the package in this folder."""
    sys.path.insert(0, folder)
    work, times = globals()[name](importlib.import_module(name)), []
    while sum(times) < SECONDS or len(times) < 3:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    name, *folders = sys.argv[1:]
    if len(folders) == 1:
        print(fastest(name, *folders))
    else:  # each in a process of its own, by turns
        commands = [[sys.executable, __file__, name, folder] for folder in folders]
        rounds = [[float(subprocess.check_output(c)) for c in commands] for _ in range(ROUNDS)]
        print(json.dumps([min(column) for column in zip(*rounds, strict=True)]))
