"""`hostd doctor`: checks of this box, each with its remedy, and tests of what hostd assumes about a GB10."""
