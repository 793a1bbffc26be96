from latentia.cli.main import main

raise SystemExit(main())
