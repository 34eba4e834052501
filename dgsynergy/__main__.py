from dgsynergy.cli import script

raise SystemExit(script())
