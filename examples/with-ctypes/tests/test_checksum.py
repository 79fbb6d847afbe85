import unittest

import checksum


class Checksum(unittest.TestCase):
    def test_check_value(self):
        self.assertEqual(checksum.crc32(b"123456789"), 0xCBF43926)
