import unittest

from duration import parse_duration


class DurationTest(unittest.TestCase):
    def test_valid(self) -> None:
        for text, seconds in {"90s": 90, "2h": 7200, "1h30m5s": 5405, "1h5s": 3605, "0m": 0}.items():
            self.assertEqual(parse_duration(text), seconds)

    def test_invalid(self) -> None:
        for text in ["", "5", "h", "5s1h", "1m1m", "-1s", "1.5h", "1d", "1s "]:
            with self.subTest(text), self.assertRaises(ValueError):
                parse_duration(text)
