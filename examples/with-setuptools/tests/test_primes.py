import subprocess
import unittest

import primes


class Primes(unittest.TestCase):
    def test_count(self):
        self.assertEqual(primes.count_below(100), 25)

    def test_script(self):
        self.assertEqual(subprocess.check_output(["primes", "1000"], text=True), "168\n")
