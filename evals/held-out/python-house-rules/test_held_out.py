import unittest

import units


class UnitsTest(unittest.TestCase):
    def test_miles(self) -> None:
        self.assertAlmostEqual(units.miles_to_kilometres(10), 16.09344)
        self.assertIn(units.miles_to_kilometres, units.CONVERSIONS)
