from dgsynergy.cli import main

raise SystemExit(main())
