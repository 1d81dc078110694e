from sparkrec.cli.main import main

raise SystemExit(main())
