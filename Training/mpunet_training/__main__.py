import sys

from mpunet_training.cli.main import main

sys.exit(main())
