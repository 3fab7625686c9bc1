from brainforge.cli import main

raise SystemExit(main())
