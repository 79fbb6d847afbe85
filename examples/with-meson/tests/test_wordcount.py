import unittest

import wordcount


class Words(unittest.TestCase):
    def test_words(self):
        self.assertEqual(wordcount.words("  three small\twords "), 3)
