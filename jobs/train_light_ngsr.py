"""spark-submit jobs/train_light_ngsr.py --ratings R [--trust T] [--pairs P] --output OUT"""

import sys

from sparkrec.cli.main import main

sys.exit(main(["train", "light-ngsr", *sys.argv[1:]]))
