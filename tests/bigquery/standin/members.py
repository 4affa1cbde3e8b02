"""The principals that the stand-in and its client both know."""

WALFERRY = "serviceAccount:walferry@stand-in.invalid"
TESTER = "user:tester@stand-in.invalid"
